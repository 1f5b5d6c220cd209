"""An adversary with no ideas: classifiers that learn to pick an option from shallow features of the text.

It shares no code with the audit's solvers. Its scores under `published` show which shortcuts it can find.
"""

import re
import zlib
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from harness.core import LONG
from harness.tasks import FAMILIES, LEVELS

from measure import save

SAMPLES, FOLDS = 2000, 3
CONTROLS = [("general_finite", 128), ("soluble", 128), ("code_trace", 128), ("cellular", 1), ("handsup", 1)]
LEARNERS = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
    "trees": lambda: HistGradientBoostingClassifier(max_iter=60, max_depth=4, early_stopping=False),
}


def word_features(lines, options):
    """What a bag of lines shows of each name and value: alone, together, and through one other word."""
    words, together = Counter(), defaultdict(Counter)
    for line, count in Counter(lines).items():
        for word in (held := set(re.findall(r"\w+", line))):
            words[word] += count
            together[word].update(dict.fromkeys(held - {word}, count))

    def of_fact(name, value):
        near, once = together[name], value in together[name]
        bridges = sum(1 / words[word] for word in together[value] if word in near)
        by_rarity = [once * (words[name] == count) for count in (1, 2, 3, 4)]
        return [
            words[value] > 0,
            words[value],
            once,
            near[value],
            near[value] / (words[name] or 1),
            bridges,
            *by_rarity,
        ]

    facts = {fact: of_fact(*fact) for option in options for fact in option}
    return [np.sum([facts[fact] for fact in option], axis=0) for option in options]


def row_features(shown, options):
    """Agreement with each of the last rows, at each small shift, and how alike the textures are."""
    triples = Counter((row * 2)[at : at + 3] for row in shown for at in range(len(row)))
    rows, features = np.array([list(map(int, row)) for row in shown[-5:]]), []
    turned = np.array([np.roll(rows, turn, axis=1) for turn in range(rows.shape[1])])
    for option in options:
        agreement = (turned == np.array(list(map(int, option)))).sum(axis=2)
        texture = sum(triples[(option * 2)[at : at + 3]] for at in range(len(option)))
        features.append([*agreement[[0, 1, -1, 2, -2]].ravel(), *agreement.max(axis=0), option.count("1"), texture])
    return features


def features_and_fold(row):
    program, fold = row["program"], row["program"]
    if row["task"] in ("cellular", "handsup"):
        if row["task"] == "cellular":
            shown, rows = program.split(), [re.search("[01]+", choice)[0] for choice in row["choices"]]
        else:
            shown = ["".join("01"[name in line] for name in row["state"]) for line in program.splitlines()[1:]]
            rows = ["".join("01"[w == "raised"] for w in re.findall("raised|lowered", c)) for c in row["choices"]]
        options, parts = [list(enumerate(bits)) for bits in rows], [row_features(shown, rows)]
        # Easy Handsup's few problems could be learnt by heart, so a problem and its mirror images share a fold.
        fold = str([abs(2 * bits.count("1") - len(bits)) for bits in shown])
    else:
        options = [re.findall(r"(\w+)\W+(\w+)", choice) for choice in row["choices"]]
        lines = re.split(r"[;\n]", program) if row["task"] != "group_word" else program.split()
        # Finding a name beside its value is all that R-trivial asks, so there it gets only the last half.
        views = [lines, lines[:10]] * (row["task"] != "r_trivial")
        if row["length"] >= LONG:
            views += [lines[-row["length"] // 2 :], lines[-8:]]
        parts = [word_features(view, options) for view in views]
    shared = Counter(fact for option in options for fact in option)
    blind = [[at, sum(map(shared.get, each)), len({value for _, value in each})] for at, each in enumerate(options)]
    features = np.hstack([blind, *parts]).astype(float)
    return features - features.mean(axis=0), zlib.crc32(fold.encode()) % FOLDS


def measure(task, length, **options):
    rows = list(harness.sample(harness.Problems(task, length=length, samples=SAMPLES, mode="choice", options=options)))
    features, folds = zip(*map(features_and_fold, rows), strict=True)
    sizes = list(map(len, features))
    x, fold = np.vstack(features), np.repeat(folds, sizes)
    y = np.concatenate([np.arange(size) == row["gold"] for size, row in zip(sizes, rows, strict=True)])
    result = {"task": task, "length": length, **options, "guess": round(fmean(1 / size for size in sizes), 3)}
    for name, learner in LEARNERS.items():
        ratings = np.zeros(len(y))
        for held in range(FOLDS):
            ratings[fold == held] = learner().fit(x[fold != held], y[fold != held]).decision_function(x[fold == held])
        best = [rated == rated.max() for rated in np.split(ratings, np.cumsum(sizes)[:-1])]
        result[name] = round(
            fmean(picked[row["gold"]] / picked.sum() for picked, row in zip(best, rows, strict=True)), 3
        )
    print(result, flush=True)
    return result


if __name__ == "__main__":
    defaults = [measure(task.name, length) for task in LEVELS + FAMILIES for length in task.lengths]
    controls = [measure(task, length, protocol="published") for task, length in CONTROLS]
    save("classifier", {"samples": SAMPLES, "defaults": defaults, "controls": controls}, quiet=True)
