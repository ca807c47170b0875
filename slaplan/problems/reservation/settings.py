"""The keys of a reservation scenario."""

from typing import Annotated, Literal

from pydantic import Field

from slaplan.core.clock import TimeUnit
from slaplan.core.settings import REJECT_BOOLEAN, TableSettings
from slaplan.problems.reservation.instance import MAX_BUFFER, MAX_SERVERS

MAX_MONEY = 1e100  # so that sums and ratios of costs stay finite


class Settings(TableSettings):
    """The keys of a reservation scenario other than its tables. `Instance` describes them."""

    service_time: Annotated[float, REJECT_BOOLEAN, Field(gt=0)] = 1.0
    server_price: Annotated[float, REJECT_BOOLEAN, Field(gt=0, le=MAX_MONEY)] = 1.0
    servers: Annotated[int, REJECT_BOOLEAN, Field(ge=0, le=MAX_SERVERS)] | None = None
    buffer: Annotated[int, REJECT_BOOLEAN, Field(ge=0, le=MAX_BUFFER)] = 0
    exclusive: bool = False
    time_unit: TimeUnit = "hours"
    class_by: Literal["user", "group", "queue", "partition"] | None = None  # a field of an SWF log
