"""Fine-tunes a small chat model with TRL: on worked solutions, and then by GRPO with `harness.grade` as the reward.

Needs `pip install '.[local]' trl`. It writes LoRA folders and runs under fine-tuned/, and prints the test scores.
"""

import argparse
from dataclasses import replace

from datasets import Dataset
from peft import AutoPeftModelForCausalLM, LoraConfig
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

import harness

TEST = harness.Problems("aperiodic", length=10, samples=50, options={"variables": 3, "values": 10})
REPLY_TOKENS = 200
COMMON = {"bf16": False, "gradient_checkpointing": False, "save_strategy": "no", "report_to": "none"}


def supervise(model, steps, out):
    rows = harness.sample(replace(TEST, split="train", samples=4 * steps), solution=True)
    data = Dataset.from_list([{"prompt": row["messages"][:1], "completion": row["messages"][1:]} for row in rows])
    config = SFTConfig(out, per_device_train_batch_size=4, max_steps=steps, learning_rate=2e-3, **COMMON)
    lora = LoraConfig(r=16, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    trainer = SFTTrainer(model, config, train_dataset=data, peft_config=lora)
    trainer.train()
    trainer.save_model()


def reward(completions, scoring, **_):
    pairs = zip(scoring, completions, strict=True)
    return [harness.grade({"scoring": each}, reply[-1]["content"]).variable_accuracy for each, reply in pairs]


def reinforce(start, steps, out):
    rows = harness.sample(replace(TEST, split="reinforcement", samples=2 * steps))
    data = Dataset.from_list([{"prompt": row["messages"], "scoring": row["scoring"]} for row in rows])
    sampling = {"per_device_train_batch_size": 8, "num_generations": 4, "max_completion_length": REPLY_TOKENS}
    config = GRPOConfig(out, max_steps=steps, learning_rate=1e-4, **sampling, **COMMON)
    model = AutoPeftModelForCausalLM.from_pretrained(start, is_trainable=True, dtype="float32")
    trainer = GRPOTrainer(model, reward, config, train_dataset=data)
    trainer.train()
    trainer.save_model()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--supervised-steps", type=int, default=30)
    parser.add_argument("--grpo-steps", type=int, default=5)
    parser.add_argument("--samples", type=int, default=TEST.samples)
    given = parser.parse_args()
    supervise(given.model, given.supervised_steps, "fine-tuned/supervised")
    reinforce("fine-tuned/supervised", given.grpo_steps, "fine-tuned/grpo")
    for name in (given.model, "fine-tuned/supervised", "fine-tuned/grpo"):
        model = harness.Model(f"hf:{name}", max_output_tokens=REPLY_TOKENS)
        (cell,) = harness.run(model, replace(TEST, samples=given.samples), out="fine-tuned/results").rows
        print(f"{name}: {cell.accuracy:.2f} ({cell.low:.2f} to {cell.high:.2f}); chance is {cell.chance:.2f}")


if __name__ == "__main__":
    main()
