"""The model that keeps its own predictions in registers."""

import pytest
from quick import few_words  # noqa: F401

import harness
from harness import Problems, Training

pytestmark = pytest.mark.xdist_group("lab")

FEW = {"variables": 3, "values": 7}


def test_one_model_holds_all_four_levels_at_100_times_its_training_length():
    def holds(seed):
        options, sizes = {"variables": 5, "values": 12}, {"head_width": 16, "mlp_width": 96, "batch_tokens": 1024}
        short = Problems("statebench", length=48, options=options, seed=seed)
        folder = harness.train(short, Training("registers", steps=800, **sizes))
        long = Problems("statebench", length=4800, samples=10, mode="generate", options=options)
        return [cell.accuracy for cell in harness.run(f"checkpoint:{folder}", long).rows] == [1] * 4

    assert any(map(holds, range(4)))  # So short a training can fail, and other processors round differently.


@pytest.mark.parametrize("given", [1, 0.5, 0])
def test_training_computes_what_scoring_does(given, monkeypatch):
    """With hard addresses and no noise, and the model's own predictions as whichever labels are given."""
    import torch

    from harness.models import registers
    from harness.models.language import NO_RESULT, WITHHELD
    from harness.models.mixer import ModelShape

    monkeypatch.setattr(registers, "READ_NOISE", 0)
    monkeypatch.setattr(registers, "ADDRESS_NOISE", 0)
    monkeypatch.setattr(registers, "REGISTERS", 3)
    torch.manual_seed(0)
    model, tokens = registers.Registers(ModelShape("registers", 1, 16, 2, 8, 16, taps=4), 9), torch.randint(9, (3, 40))
    model.due.data[-1] = torch.arange(9) - 5.5  # A result is due at the tokens 6, 7 and 8.
    model.head[0].bias.data.zero_()
    logits, _ = model.eval()(tokens, torch.arange(120))
    own = logits.argmax(1).view(3, 40)
    results = own.where(torch.rand(3, 40) < given, WITHHELD).where(tokens > 5, NO_RESULT)
    torch.testing.assert_close(model.train()(tokens, torch.arange(120), None, results)[0], logits)
    other = ((own + 1) % 9).where(tokens > 5, NO_RESULT)
    assert not torch.allclose(model(tokens, torch.arange(120), None, other)[0], logits)


def test_late_in_training_an_address_gains_a_lead_with_no_error_to_drive_it():
    import torch

    from harness.models.mixer import ModelShape
    from harness.models.registers import Registers

    torch.manual_seed(0)
    model, tokens = Registers(ModelShape("registers", 1, 16, 2, 8, 16, taps=4), 9), torch.randint(9, (3, 40))
    model.progress, optimiser, leads = 0.9, torch.optim.Adam(model.parameters(), 0.03), []
    model.addresses.register_forward_hook(
        lambda *seen: leads.append(-seen[2].view(-1, 64).topk(2).values.diff().mean())
    )
    for _ in range(30):
        optimiser.zero_grad()
        model(tokens, torch.arange(120), None, tokens)
        model.penalty(0).backward()
        optimiser.step()
    assert leads[0] < 1 and leads[-1] > 5


@pytest.mark.parametrize(("labels", "fewest", "most"), [(0, 0, 0), (0.25, 0.2, 0.3), (1, 1, 1)])
def test_a_share_of_the_results_is_withheld_from_both_the_loss_and_the_model(labels, fewest, most):
    from harness.lab.data import Part, vocabulary
    from harness.lab.ranks import Ranks
    from harness.lab.supervised import NO_LABEL, Supervised
    from harness.models.language import NO_RESULT
    from harness.models.saved import TrainedOn
    from harness.models.tokenizer import Tokenizer

    problems = Problems("soluble", options=FEW, mode="generate")
    part = Part(*problems.tasks, problems.style(*problems.tasks, False), TrainedOn("", {}, "", 0, 60, 60, ""))
    tokenizer = Tokenizer(sorted(vocabulary(part, "steps")))
    batch = Supervised([part], tokenizer, "steps", 16_000, Ranks("cpu"), labels)[0, 60]
    results, of_steps = batch.results.flatten(), (batch.in_answer == 0) & (batch.labels != NO_LABEL)
    assert (results != NO_RESULT).sum() == len(batch.tokens) * (60 + 4)
    assert fewest <= (results >= 0).sum() / (results != NO_RESULT).sum() <= most
    assert batch.labels[of_steps].tolist() == results[results >= 0].tolist()
