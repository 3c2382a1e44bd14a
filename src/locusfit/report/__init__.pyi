from .chart_figures import plot_charts as plot_charts
from .coloc_page import write_coloc_page as write_coloc_page
from .fit_figures import (
    plot_classes as plot_classes,
    plot_diagnostics as plot_diagnostics,
    plot_mixed as plot_mixed,
    plot_penalised as plot_penalised,
)
from .gene_figures import plot_gene as plot_gene
from .gwas_figures import (
    plot_coloc as plot_coloc,
    plot_replication as plot_replication,
    plot_twas as plot_twas,
)
from .lineage_figures import plot_contributions as plot_contributions
from .motif_charts import (
    effects_chart as effects_chart,
    overfitting_chart as overfitting_chart,
    plot_conditions as plot_conditions,
)
from .path_figures import plot_cross_validation as plot_cross_validation, plot_path as plot_path
from .regulation_pages import (
    plot_held_out_errors as plot_held_out_errors,
    write_lineage_page as write_lineage_page,
    write_motif_page as write_motif_page,
)
from .replication_page import write_replication_page as write_replication_page
from .scan_page import write_scan_page as write_scan_page
from .smooth_figures import plot_smooth as plot_smooth
from .style import Figure as Figure
from .train_page import plot_models as plot_models, write_train_page as write_train_page
from .twas_page import write_twas_page as write_twas_page
