"""Active learning with a scikit-learn Pipeline, on a table with categories and missing cells.

The pipeline is used as it is. Each round fits a clone of it, and `loop.model` is the last one.
"""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import alloop

# Generated customers, who leave if they are new, pay much or have a monthly contract.
rng = np.random.default_rng(0)
customers = pd.DataFrame(
    {
        "months": rng.integers(1, 60, 2000),
        "bill": rng.normal(60, 15, 2000),
        "contract": rng.choice(["monthly", "yearly", "business"], 2000),
    }
)
risk = customers.bill / 15 - customers.months / 12 + 2 * (customers.contract == "monthly")
outcomes = np.where(risk > 3, "leaves", "stays")
customers.loc[rng.random(2000) < 0.05, "bill"] = np.nan
X, X_test, y, y_test = train_test_split(customers, outcomes, random_state=0)

columns = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), ["months", "bill"]),
    (OneHotEncoder(handle_unknown="ignore"), ["contract"]),  # the first labels may lack a category
)
pipeline = make_pipeline(columns, LogisticRegression(C=10))

data = alloop.Data(X, y, test=(X_test, y_test))
loop = alloop.Loop(data, pipeline, "margin", initial=10, query_size=10, budget=60)
history = loop.run()

print(history[["labels", "accuracy"]].to_string(index=False))
print(f"With {len(loop.labels())} chosen labels: {loop.model.score(X_test, y_test):.3f}")
print(f"With all {len(y):,}: {pipeline.fit(X, y).score(X_test, y_test):.3f}")
