"""${message}"""

import sqlalchemy as sa
from alembic import op

revision = ${repr(up_revision)}
down_revision = ${repr(down_revision)}


def upgrade() -> None:
    # Batch mode recreates a table without its triggers: create them again afterwards.
    ${upgrades if upgrades else "pass"}
