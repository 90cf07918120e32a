"""Neutral scorer for synthetic tables: score(train, test, synth) -> dict.

Inputs are numeric DataFrames (matched by column name) or arrays (by position).
`train` is what the generator saw; `test` must be rows it never saw.

auc           5-fold HistGradientBoosting AUC, synth vs test, n rows each. Ideal 0.5.
              Identical rows share a fold, so it cannot gain or lose by memorising them.
auc_plain     Same with ordinary folds. Repeats inside synth push it up; rows shared
              by synth and test push it below 0.5. Never folded or clipped.
dup_synth     Share of the n synthetic rows that repeat an earlier one.
dup_test      Share of the n synthetic rows equal to a test row.
ks, ks_col    Largest per-column two-sample KS statistic against test, and its column.
energy        2E|X-Y| - E|X-X'| - E|Y-Y'|, unbiased (can be < 0), no square root,
              columns standardised by the training mean and s.d. Ideal 0.
copy          Share of synthetic rows equal to a training row.
copy_floor    The same share for the test rows: what an honest sample would show.
nn_train      Share of synthetic rows nearer to train than to an equally large test
              set; ties count half. Ideal 0.5, but noise also gets 0.5.

auc, ks and energy depend on n = min(len(test), len(synth), n_max): compare at equal n.
"""

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist, pdist
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

FOLDS = 5


def half_split(table, seed=0):
    """Two disjoint random halves of equal size (an odd row is dropped)."""
    order = np.random.default_rng(seed).permutation(len(table))
    h = len(table) // 2
    return tuple(table.iloc[i].reset_index(drop=True) for i in (order[:h], order[h : 2 * h]))


def _matrix(table, columns, name):
    if isinstance(table, pd.DataFrame) and columns is not None:
        table = table[columns]
    x = np.asarray(table, dtype=float)
    if x.ndim != 2 or len(x) < 10 * FOLDS or not np.isfinite(x).all():
        raise ValueError(f"{name}: need a finite numeric table of at least {10 * FOLDS} rows")
    return x


def _row_ids(*tables):
    """One integer per distinct row. Float32 precision, so a copy survives a cast."""
    stacked = np.vstack(tables).astype(np.float32) + np.float32(0)  # -0.0 becomes 0.0
    ids = np.unique(stacked, axis=0, return_inverse=True)[1].ravel()
    return np.split(ids, np.cumsum([len(t) for t in tables])[:-1])


def _take(x, n, rng):
    return x[rng.permutation(len(x))[:n]]


def _auc(x, y, groups, seed):
    """Mean of per-fold AUCs (pooling folds biases the AUC downwards)."""
    groups = np.unique(groups, return_inverse=True)[1]
    label = np.bincount(groups, weights=y) / np.bincount(groups)
    order = np.lexsort((np.random.default_rng(seed).random(len(label)), label))
    fold = (np.argsort(order) % FOLDS)[groups]  # deal the groups out, class by class
    aucs = []
    for k in range(FOLDS):
        held = fold == k
        if len(set(y[held])) < 2 or len(set(y[~held])) < 2:
            return float("nan")  # fewer distinct rows than folds; see auc_plain
        model = HistGradientBoostingClassifier(early_stopping=False, random_state=seed)
        model.fit(x[~held], y[~held])
        aucs.append(roc_auc_score(y[held], model.decision_function(x[held])))
    return float(np.mean(aucs))


def score(train, test, synth, seed=0, n_max=1000, plain=True):
    """See the module docstring. plain=False skips auc_plain when it would cost a refit."""
    columns = list(train.columns) if isinstance(train, pd.DataFrame) else None
    tr, te, sy = (
        _matrix(t, columns, k) for t, k in ((train, "train"), (test, "test"), (synth, "synth"))
    )
    if not tr.shape[1] == te.shape[1] == sy.shape[1]:
        raise ValueError("train, test and synth must have the same columns")
    rng = np.random.default_rng(seed)
    n = min(len(te), len(sy), n_max)
    real, fake = _take(te, n, rng), _take(sy, n, rng)
    id_tr, id_te, id_sy, id_real, id_fake = _row_ids(tr, te, sy, real, fake)

    x, y, groups = np.vstack([real, fake]), np.repeat([0, 1], n), np.r_[id_real, id_fake]
    auc = auc_plain = _auc(x, y, groups, seed)
    if len(set(groups)) < 2 * n:
        auc_plain = _auc(x, y, np.arange(2 * n), seed) if plain else float("nan")

    ks = [
        ks_2samp(a, b, method="asymp").statistic
        for a, b in zip(real.T.astype(np.float32), fake.T.astype(np.float32))
    ]
    sd = tr.std(axis=0)
    sd[sd == 0] = 1  # centring does not change a distance
    energy = (
        2 * cdist(real / sd, fake / sd).mean() - pdist(real / sd).mean() - pdist(fake / sd).mean()
    )

    m = min(len(tr), len(te))
    d_tr, d_te = (cKDTree(_take(t, m, rng) / sd).query(sy / sd)[0] for t in (tr, te))
    nearer = np.where(np.isclose(d_tr, d_te, rtol=1e-9, atol=1e-12), 0.5, d_tr < d_te)

    worst = int(np.argmax(ks))
    return {
        "n": n,
        "auc": auc,
        "auc_plain": auc_plain,
        "dup_synth": 1 - len(set(id_fake)) / n,
        "dup_test": float(np.isin(id_fake, id_te).mean()),
        "ks": float(ks[worst]),
        "ks_col": columns[worst] if columns else worst,
        "energy": float(energy),
        "copy": float(np.isin(id_sy, id_tr).mean()),
        "copy_floor": float(np.isin(id_te, id_tr).mean()),
        "nn_train": float(nearer.mean()),
    }
