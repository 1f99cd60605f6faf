"""What a store and its groups say of themselves in their Zarr attributes. This is part of the store's format."""

import uuid
from typing import NotRequired, TypedDict

from neon_hpc.store.layout import Attributes, Layout, digest_of

RECORD = "neon_hpc"  # the attribute that holds the record of a group, or the `Variable` of an array


class GroupSize(TypedDict):
    """What the root knows of a group before it exists.

    Attributes:
        cases: The number of its cases, as far as that is known ahead.
        cores: The cores that work on one case.
    """

    cases: int
    cores: NotRequired[float]


class RootAttributes(TypedDict, total=False):
    """The attributes of a store's root. A folder that is not yet a store has none of them.

    Attributes:
        format: Always "neon-hpc".
        format_version: The version of the format that the store was last written in.
        campaign: The campaign file that last ran, with its name and the values of its variables.
        stages: All the groups of that campaign, in the order in which they run.
        versions: The versions of Python and of the packages that results depend on.
    """

    format: str
    format_version: int
    campaign: Attributes
    stages: dict[str, GroupSize]
    versions: dict[str, str]


class GroupRecord(TypedDict):
    """What a group says of itself. The entries that are not required may be absent from older groups.

    Attributes:
        id: A random name, which tells this group from one that has since replaced it.
        stage: The name of the stage that made it.
        kind: The kind of that stage. `Group.kind` also knows it where it is not recorded.
        family: The digest of the stage's identity.
        earlier_families: The digests of the identities that the stage had in earlier releases.
        identity: A digest of each part of the identity, from which a plan tells what has changed.
        signature: The digest of the whole layout.
        sizes: The name and length of each dimension of the cases, in order.
        parameters: The names of the arrays that hold the cases' parameters.
        axes: The names of the arrays that hold the values along the outputs' own axes.
        variables: The names of the arrays that hold the outputs.
        labels: The dimensions of each further coordinate along those axes.
        files_read: The digests of the files that cases were found to read as they ran.
        carried_to: The one family that may take over this group's results, if its identity was ambiguous.
    """

    id: str
    stage: str
    kind: NotRequired[str | None]
    family: str
    earlier_families: NotRequired[list[str]]
    identity: dict[str, str]
    signature: str
    sizes: list[tuple[str, int]]
    parameters: list[str]
    axes: list[str]
    variables: list[str]
    labels: NotRequired[dict[str, list[str]]]
    files_read: NotRequired[dict[str, str]]
    carried_to: NotRequired[str]


def record_of(stage: str, layout: Layout) -> GroupRecord:
    """Make the record of a new group."""
    record = GroupRecord(
        id=uuid.uuid4().hex,
        stage=stage,
        kind=layout.kind,
        family=layout.family,
        earlier_families=list(layout.earlier_families),
        identity={part: digest_of(content) for part, content in layout.identity.items()},
        signature=layout.signature(),
        sizes=list(layout.cases.sizes.items()),
        parameters=list(layout.cases.columns),
        axes=list(layout.coordinates),
        variables=list(layout.variables),
    )
    if layout.labels:
        record["labels"] = {name: list(column.dims) for name, column in layout.labels.items()}
    return record


def kind_in_campaign(root: RootAttributes, stage: str) -> str:
    """Look up a stage's kind in the store's copy of the campaign. The groups that it does not list are sweeps."""
    return root.get("campaign", {}).get("stages", {}).get(stage, {}).get("kind", "sweep")
