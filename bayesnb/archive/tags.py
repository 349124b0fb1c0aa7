"""The library's types that a model file may hold, each under a tag that never changes.

A type is a dataclass, a named tuple or an estimator. When one moves or is renamed, change its
path here. Its fields are stored by name, so keep their names, and give a new field a default.
"""

PATHS = {
    # Estimators
    "naive-bayes": "bayesnb.models.naive.NaiveBayes",
    "mcmc-naive-bayes": "bayesnb.mcmc.estimator.MCMCNaiveBayes",
    "spode": "bayesnb.models.semi_naive.SPODE",
    "aode": "bayesnb.models.semi_naive.AODE",
    "tan": "bayesnb.models.semi_naive.TAN",
    "kdb": "bayesnb.models.semi_naive.KDB",
    "bayes-net": "bayesnb.models.network.BayesNet",
    "calibrated": "bayesnb.calibration.calibrated.Calibrated",
    "auto-bayes": "bayesnb.calibration.auto.AutoBayes",
    # Priors
    "beta": "bayesnb.priors.Beta",
    "dirichlet": "bayesnb.priors.Dirichlet",
    "gamma": "bayesnb.priors.Gamma",
    "hierarchical-dirichlet": "bayesnb.priors.HierarchicalDirichlet",
    "normal-inverse-gamma": "bayesnb.priors.NormalInverseGamma",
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
    "bins": "bayesnb.families.binned.Bins",
    "categorical-term": "bayesnb.families.categorical.CategoricalTerm",
    "classes": "bayesnb.models.classes.Classes",
    "gaussian-term": "bayesnb.families.gaussian.GaussianTerm",
    "graph-term": "bayesnb.graphs.term.GraphTerm",
    "levels": "bayesnb.inputs.levels.Levels",
    "moments": "bayesnb.families.moments.Moments",
    "multinomial-term": "bayesnb.families.multinomial.MultinomialTerm",
    "poisson-term": "bayesnb.families.poisson.PoissonTerm",
    "sampled-posterior": "bayesnb.mcmc.posterior.SampledPosterior",
    "schema": "bayesnb.inputs.schema.Schema",
    "state": "bayesnb.models.state.State",
    "student-t-term": "bayesnb.families.student_t.StudentTTerm",
    "text-term": "bayesnb.families.text.TextTerm",
    # What calibration learned
    "calibration": "bayesnb.calibration.base.Calibration",
    "forest": "bayesnb.calibration.forest.Forest",
    "gaussian-process": "bayesnb.calibration.process.GaussianProcess",
    "member": "bayesnb.calibration.members.Member",
    "point-encoder": "bayesnb.calibration.points.Encoder",
    "point-scores": "bayesnb.calibration.points.PointScores",
    "pool": "bayesnb.calibration.pooling.Pool",
    "stack": "bayesnb.calibration.members.Stack",
    "term-scores": "bayesnb.calibration.sources.TermScores",
}
TAGS = {path: tag for tag, path in PATHS.items()}
