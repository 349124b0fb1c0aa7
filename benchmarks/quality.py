"""Log loss, accuracy and overconfidence on public tables and texts, beside scikit-learn."""

import protocol

import bayesnb as bnb

PEERS = {"sklearn NB": protocol.PeerNaiveBayes}
MODELS = {"NaiveBayes": bnb.NaiveBayes}
TEXT_MODELS = {"NaiveBayes": bnb.NaiveBayes}

folder = protocol.arguments(__doc__).parse_args().data
for name, X, y in protocol.data_sets(folder, "tabular"):
    protocol.measure(bnb.NaiveBayes(), X, y, X, y)
for n in (50, 1000):
    results = protocol.run(PEERS | MODELS, folder, n)
    print(
        n,
        protocol.geometric_mean(protocol.ratios(results, "NaiveBayes", "sklearn NB")),
        results.groupby("model").mean(),
    )
for name, X, y in protocol.data_sets(folder, "text"):
    print(name, protocol.measure(bnb.NaiveBayes(), *protocol.split(X, y, len(y), 0, len(y))))
