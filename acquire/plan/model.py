"""The plan as a whole."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    PositiveFloat,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..spec import Spec, unknown, versions_up_to
from .modalities import SETTINGS
from .region import Region
from .settings import Settings


class Sample(Spec):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = ""
    operator: str = ""
    notes: str = ""


class DoseBudget(Spec):
    tile_mj: PositiveFloat | None = None
    """For one place, retakes included."""
    total_mj: PositiveFloat | None = None


class AnalysisRequest(Spec):
    """A module's name. Every other key is one of that module's settings."""

    model_config = ConfigDict(extra="allow")

    module: str

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Plan(Spec):
    format_version: Annotated[int, versions_up_to(1)] = 1
    modality: str
    sample: Sample = Sample()
    region: Region
    settings: SerializeAsAny[Settings] = Field(default_factory=dict, validate_default=True)  # pyright: ignore[reportAssignmentType]
    coverage: Literal["all"] = "all"
    dose_budget: DoseBudget = DoseBudget()
    retakes: int = Field(default=2, ge=0, le=10)
    """Further tries at a tile after a device fault, before the scan stops."""
    analyses: tuple[AnalysisRequest, ...] = ()
    survey: bool = True
    """Whether the survey module runs even when `analyses` does not list it."""
    analysis_timeout_s: PositiveFloat = 60.0
    """An analysis that takes longer over one tile is ended and reported."""

    @field_validator("modality")
    @classmethod
    def _known_modality(cls, name: str) -> str:
        if name not in SETTINGS:
            raise ValueError(unknown("modality", name, list(SETTINGS)))
        return name

    @field_validator("settings", mode="before")
    @classmethod
    def _settings_of_modality(cls, value: Any, info: ValidationInfo) -> Settings:
        if "modality" not in info.data:
            return Settings()
        return SETTINGS[info.data["modality"]].model_validate(value)

    @model_validator(mode="after")
    def _each_module_once(self) -> Self:
        names = [request.module for request in self.analyses]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"analyses lists {twice[0]} twice")
        return self

    def all_analyses(self) -> tuple[AnalysisRequest, ...]:
        if self.survey and all(request.module != "survey" for request in self.analyses):
            return (AnalysisRequest(module="survey"), *self.analyses)
        return self.analyses
