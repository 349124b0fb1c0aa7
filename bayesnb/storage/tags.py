"""The library's types that a model file may hold, each under a tag that never changes.

A type is a dataclass, a named tuple or an estimator. When one moves or is renamed, change its
path here. Its fields are stored by name, so keep their names, and give a new field a default.
"""

PATHS = {
    # Estimators
    "naive-bayes": "bayesnb.estimators.naive.NaiveBayes",
    "mcmc-naive-bayes": "bayesnb.estimators.mcmc.MCMCNaiveBayes",
    "spode": "bayesnb.estimators.semi_naive.SPODE",
    "aode": "bayesnb.estimators.semi_naive.AODE",
    "tan": "bayesnb.estimators.semi_naive.TAN",
    "kdb": "bayesnb.estimators.semi_naive.KDB",
    "bayes-net": "bayesnb.estimators.bayes_net.BayesNet",
    "calibrated": "bayesnb.estimators.calibrated.Calibrated",
    "auto-bayes": "bayesnb.estimators.auto.AutoBayes",
    # Priors
    "beta": "bayesnb.priors.distributions.Beta",
    "dirichlet": "bayesnb.priors.distributions.Dirichlet",
    "gamma": "bayesnb.priors.distributions.Gamma",
    "hierarchical-dirichlet": "bayesnb.priors.distributions.HierarchicalDirichlet",
    "normal-inverse-gamma": "bayesnb.priors.distributions.NormalInverseGamma",
    # Families
    "bernoulli": "bayesnb.families.bernoulli.Bernoulli",
    "binned": "bayesnb.families.binned.Binned",
    "categorical": "bayesnb.families.categorical.Categorical",
    "gaussian": "bayesnb.families.gaussian.Gaussian",
    "multinomial": "bayesnb.families.multinomial.Multinomial",
    "poisson": "bayesnb.families.poisson.Poisson",
    "student-t": "bayesnb.families.student_t.StudentT",
    "text": "bayesnb.families.text.Text",
    # What was learned
    "bernoulli-term": "bayesnb.families.bernoulli.BernoulliTerm",
    "binned-term": "bayesnb.families.binned.BinnedTerm",
    "counts": "bayesnb.statistics.counts.Counts",
    "sums": "bayesnb.statistics.base.Sums",
    "event-counts": "bayesnb.statistics.event_counts.EventCounts",
    "word-counts": "bayesnb.statistics.word_counts.WordCounts",
    "estimate": "bayesnb.priors.estimates.Estimate",
    "bins": "bayesnb.tables.levels.Bins",
    "categorical-term": "bayesnb.families.categorical.CategoricalTerm",
    "classes": "bayesnb.models.classes.Classes",
    "gaussian-term": "bayesnb.families.gaussian.GaussianTerm",
    "graph-term": "bayesnb.networks.term.GraphTerm",
    "levels": "bayesnb.tables.levels.Levels",
    "moments": "bayesnb.statistics.moments.Moments",
    "multinomial-term": "bayesnb.families.multinomial.MultinomialTerm",
    "poisson-term": "bayesnb.families.poisson.PoissonTerm",
    "sampled-posterior": "bayesnb.sampling.posterior.SampledPosterior",
    "schema": "bayesnb.tables.schema.Schema",
    "state": "bayesnb.models.state.State",
    "student-t-term": "bayesnb.families.student_t.StudentTTerm",
    "text-term": "bayesnb.families.text.TextTerm",
    # What calibration learned
    "calibration": "bayesnb.calibration.fitted.Calibration",
    "forest": "bayesnb.calibration.learners.forest.Forest",
    "gaussian-process": "bayesnb.calibration.learners.gaussian_process.GaussianProcess",
    "member": "bayesnb.calibration.members.Member",
    "point-encoder": "bayesnb.calibration.learners.points.Encoder",
    "point-scores": "bayesnb.calibration.learners.points.PointScores",
    "pool": "bayesnb.calibration.weights.Weighting",
    "stack": "bayesnb.calibration.members.Stack",
    "term-scores": "bayesnb.calibration.sources.TermScores",
}
TAGS = {path: tag for tag, path in PATHS.items()}
