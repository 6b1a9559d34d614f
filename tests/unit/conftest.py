from formula_models import run  # noqa: F401
