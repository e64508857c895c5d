"""A new batch strategy, compared with three built-in ones, down to a paper's table and figure.

Three seeds keep this quick. The test of significance needs seven: raise `seeds`, and only the new runs are made.
"""

import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import alloop


@alloop.selection
def far_and_unsure(pool, count):
    """Greedily, the candidate whose doubt times its distance from all that is labelled or chosen is largest."""
    likeliest = pool.probs.topk(2).values
    doubt = 1 - (likeliest[:, 0] - likeliest[:, 1])
    distance = torch.cdist(pool.features, pool.labelled_features).amin(dim=1)
    chosen = []
    for _ in range(count):
        worth = doubt * distance
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
        distance = distance.minimum((pool.features - pool.features[chosen[-1]]).norm(dim=1))
    return chosen


X, y = load_digits(return_X_y=True)
X_pool, X_test, y_pool, y_test = train_test_split(X / 16, y, test_size=0.3, stratify=y, random_state=0)
model = LogisticRegression(C=10, max_iter=500)

data = alloop.Data(X_pool, y_pool, test=(X_test, y_test))
rivals = {"Random": "random", "Margin": "margin", "Core-set": "coreset", "Ours": far_and_unsure}
result = alloop.compare(data, model, rivals, seeds=3, query_size=[10, 10, 20], budget=100, directory="study")
print(result)
print(result.to_latex())
result.plot().savefig("curves.pdf")
