"""Filter a stream of made-up messages, whose spam changes its wording half-way.

Usage: python examples/text.py [PICTURE]
"""

import random
import sys

import matplotlib.pyplot as plt
import numpy as np

from streamrbf import Classifier

N_MESSAGES, WINDOW = 3000, 100
COMMON = ["the", "a", "you", "your", "for", "to", "is", "on", "we", "please", "today", "now", "new"]
MAIL = ["lunch", "meeting", "report", "invoice", "agenda", "budget", "会議", "Besprechung"]
SPAM = ["prize", "winner", "free", "loan", "pills"], ["crypto", "wallet", "token", "🚀", "免费"]


def messages():
    rng = random.Random(0)
    for number in range(N_MESSAGES):
        is_spam = rng.random() < 0.3
        topics = SPAM[2 * number >= N_MESSAGES] if is_spam else MAIL
        words = rng.choices(COMMON, k=8) + rng.choices(topics, k=2) + rng.choices(MAIL, k=1)
        rng.shuffle(words)
        yield {"text": " ".join(words), "sender": f"user{rng.randrange(500)}"}, is_spam


def draw():
    model, errors = Classifier(), []
    for message, is_spam in messages():
        errors.append(abs(is_spam - model.predict_proba_one(message).get(True, 0.0)))
        model.learn_one(message, is_spam)
    print(f"last {WINDOW} messages: MAE {np.mean(errors[-WINDOW:]):.3f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    recent = np.convolve(errors, np.ones(WINDOW) / WINDOW, "valid")
    left.plot(range(WINDOW, N_MESSAGES + 1), recent)
    left.set(title="Error in the probability of spam", xlabel="messages")
    explanation = model.explain_one({"text": "Your crypto wallet report"}, words=True)
    right.barh(list(explanation), list(explanation.values()))
    right.set(title="Why one message is spam", xlabel="log-odds")
    return figure


if __name__ == "__main__":
    figure = draw()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()
