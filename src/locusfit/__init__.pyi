from .errors import ConvergenceError as ConvergenceError, InputError as InputError
from .io.genotypes.memory import ArrayGenotypes as ArrayGenotypes
from .qtl.cis.run import map_cis as map_cis
from .qtl.gwas.coloc import coloc as coloc
from .qtl.gwas.replicate import replicate as replicate
from .qtl.gwas.results import (
    ColocResult as ColocResult,
    ReplicationResult as ReplicationResult,
    TwasResult as TwasResult,
    load_coloc as load_coloc,
    load_replication as load_replication,
    load_twas as load_twas,
)
from .qtl.gwas.twas import twas as twas
from .qtl.ld.run import LdResult as LdResult, ld as ld
from .qtl.models.impute import Imputed as Imputed, impute as impute
from .qtl.models.result import ExpressionModels as ExpressionModels, load_models as load_models
from .qtl.models.train import train as train
from .qtl.results.scan_result import ScanResult as ScanResult, load_result as load_result
from .qtl.runner.run import ShardResult as ShardResult
from .qtl.study.reading import read_study as read_study
from .qtl.study.study import Study as Study
from .qtl.tools.extract import Extract as Extract, extract as extract
from .qtl.tools.prepare import PreparedExpression as PreparedExpression, prepare as prepare
from .qtl.tools.pseudobulk import PreparedCells as PreparedCells, prepare_cells as prepare_cells
from .qtl.tools.simulate import Simulation as Simulation, simulate_study as simulate_study
from .qtl.trans.run import map_trans as map_trans
from .regression.correlation import Correlation as Correlation, correlate as correlate
from .regression.fit import fit as fit
from .regression.generalised import GeneralisedModel as GeneralisedModel
from .regression.glm.links import Link as Link
from .regression.linear import LinearModel as LinearModel
from .regression.mixed_model import LinearMixedModel as LinearMixedModel
from .regression.model import Model as Model
from .regression.multinomial_model import MultinomialModel as MultinomialModel
from .regression.penalised.elastic_net import (
    elastic_net as elastic_net,
    elastic_net_cv as elastic_net_cv,
)
from .regression.penalised.group_lasso import (
    group_lasso as group_lasso,
    group_lasso_cv as group_lasso_cv,
    population_lasso as population_lasso,
    population_lasso_cv as population_lasso_cv,
)
from .regression.penalised.path import (
    CrossValidation as CrossValidation,
    PenalisedPath as PenalisedPath,
)
from .regression.penalised.tree import Tree as Tree
from .regression.penalised.tree_fused import (
    TreeFit as TreeFit,
    tree_fused_lasso as tree_fused_lasso,
    tree_lambda_max as tree_lambda_max,
)
from .regression.penalised_model import PenalisedModel as PenalisedModel
from .regression.saved import SavedModel as SavedModel, load_model as load_model
from .regression.smooth.kernel import (
    KernelRegression as KernelRegression,
    kernel_regression as kernel_regression,
)
from .regression.smooth.loess import Loess as Loess, loess as loess
from .regression.smooth.result import Curve as Curve
from .regression.susie import SusieFit as SusieFit, susie as susie
from .regulation.lineage.result import LineageResult as LineageResult, load_lineage as load_lineage
from .regulation.lineage.run import explain_by_lineage as explain_by_lineage
from .regulation.motifs.result import MotifResult as MotifResult, load_motifs as load_motifs
from .regulation.motifs.run import explain_by_motifs as explain_by_motifs
from .version import __version__ as __version__
