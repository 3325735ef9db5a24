"""Versions of tools and assistants: each save adds one, and at most one is published."""

from collections.abc import Iterator
from typing import Any, ClassVar

from django.contrib.auth.models import Group, User
from django.db.models import Prefetch, QuerySet
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.core.errors import Conflict
from chat.llm.parts import Json
from chat.models import Assistant, AssistantVersion, Tool, ToolVersion
from tooladmin.common.merge import merge_sets
from tooladmin.common.persistence import AuditEvent, SavingSerializer, save_instance, validate_unique_name
from tooladmin.common.serializer_fields import PositiveIntegerField, ReferenceField
from tooladmin.models.saving import DraftRelations

type VersionedObject = Tool | Assistant
type AnyVersion = ToolVersion | AssistantVersion
type Relations = dict[str, list[int]]  # ids by relation name, such as "groups"

METADATA_FIELDS = {"id", "number", "author", "created_at", "group_names", "restored_from", "tool", "assistant"}


def get_active_objects[S: (Tool, Assistant)](model: type[S]) -> QuerySet[S]:
    """Return the objects that are not retired, by name, with the latest version and groups prefetched."""
    versions = (ToolVersion if model is Tool else AssistantVersion).objects.select_related("author")
    latest_prefetch = Prefetch("versions", versions.order_by("-number")[:1], to_attr="last_versions")
    active_objects = model.objects.filter(retired_at=None).order_by("name")
    return active_objects.select_related("published").prefetch_related("groups", latest_prefetch)


def get_latest_version(versioned_object: VersionedObject) -> Any:
    """Return the version that an edit starts from. It is a draft unless it is the published one."""
    prefetched_versions = getattr(versioned_object, "last_versions", None)
    return prefetched_versions[0] if prefetched_versions else versioned_object.versions.latest("number")


def get_version_content(version: AnyVersion) -> dict[str, Any]:
    """Return the editable fields of `version`, in the input format of its serializer."""
    fields = (field for field in version._meta.fields if field.name not in METADATA_FIELDS)
    values = {field.name: field.value_from_object(version) for field in fields}
    return values | {"tool_choice": version.get_tool_choice()} if isinstance(version, AssistantVersion) else values


class VersionedSerializer(SavingSerializer):
    """Shows and edits the newest version."""

    object_model: ClassVar[Any]
    version_model: ClassVar[Any]
    relation_names: ClassVar[tuple[str, ...]] = ("groups",)

    id = serializers.IntegerField(read_only=True)
    version = serializers.IntegerField(read_only=True, help_text="The number of the newest version, shown here.")
    published_version = serializers.IntegerField(read_only=True, allow_null=True)
    groups = ReferenceField(many=True, queryset=Group.objects.all(), required=False, help_text="Empty means everyone.")
    publish = serializers.BooleanField(
        write_only=True, required=False, help_text="By default true, unless the version being edited is a draft."
    )
    based_on = PositiveIntegerField(
        write_only=True, required=False, help_text="409 unless this is still the newest version."
    )

    def to_representation(self, versioned_object: VersionedObject) -> dict[str, Any]:
        version = get_latest_version(versioned_object)
        published = versioned_object.published and versioned_object.published.number
        state = {"id": versioned_object.pk, "version": version.number, "published_version": published}
        return super().to_representation(
            get_version_content(version) | state | {"groups": list(versioned_object.groups.all())}
        )

    def build_content(self, stored: dict[str, Any], provided: dict[str, Any]) -> dict[str, Any]:
        """Validate the whole version and return its content. `stored` is empty for a first version."""
        raise NotImplementedError

    @classmethod
    def get_live_relations(cls, versioned_object: Any) -> Relations:
        return {"groups": sorted(versioned_object.groups.values_list("pk", flat=True))}

    @classmethod
    def get_draft_relations(cls, versioned_object: VersionedObject) -> Relations:
        """Return the relations that `versioned_object` will have once its newest version is published."""
        relations = cls.get_live_relations(versioned_object)
        for draft in DraftRelations.objects.filter(**{versioned_object.kind_name: versioned_object}):
            relations |= {
                name: sorted(merge_sets(before, after, relations[name]))
                for name, (before, after) in draft.changes.items()
            }
        return relations

    def apply_relation(self, versioned_object: Any, name: str, ids: list[int]) -> None:
        getattr(versioned_object, name).set(ids)

    def validate(self, attrs: Json) -> Json:
        base: Any = self.instance and get_latest_version(self.instance)
        self.base = base
        based_on = attrs.pop("based_on", None)
        if base and based_on and based_on != base.number:
            parameters = {"author": base.author or _("Someone"), "number": base.number}
            raise Conflict(_("%(author)s has saved version %(number)d in the meantime.") % parameters)
        self.is_publishing = attrs.pop("publish", not self.instance or self.instance.published_id == base.pk)
        self._resolve_relations(
            {name: sorted({row.pk for row in attrs.pop(name)}) for name in self.relation_names if name in attrs}
        )
        values = self.build_content(get_version_content(base) if base else {}, attrs)
        validate_unique_name(self.object_model, values["name"], self.instance)
        return {"values": values}

    def _resolve_relations(self, requested: Relations) -> None:
        empty_relations: Relations = {name: [] for name in self.relation_names}
        self.live_relations = self.get_live_relations(self.instance) if self.instance else empty_relations
        self.draft_relations = self.get_draft_relations(self.instance) if self.instance else empty_relations
        self.relations = (self.live_relations if self.context.get("ignore_draft") else self.draft_relations) | requested
        self.group_names = sorted(Group.objects.filter(pk__in=self.relations["groups"]).values_list("name", flat=True))
        if len(self.group_names) < len(self.relations["groups"]):  # omitting the group could open access to everyone
            raise serializers.ValidationError({"groups": [_("One of the draft's groups was deleted. Choose again.")]})
        self.deferred_names = set() if self.is_publishing else set(self.relation_names)
        # The API applies `groups` at once. So does a form while no version is published.
        is_published = self.instance and self.instance.published_id
        if not is_published or ("groups" in requested and not self.context.get("defer_groups")):
            self.deferred_names.discard("groups")

    def create(self, validated_data: Json) -> VersionedObject:
        return self.update(self.object_model.objects.create(name=validated_data["values"]["name"]), validated_data)

    def update(self, versioned_object: Any, validated_data: Json) -> VersionedObject:
        changed_names = {name for name, ids in self.relations.items() if ids != self.draft_relations[name]}
        needs_version = self.has_content_changes or changed_names & {"groups", *self.deferred_names}
        version = self._create_version(versioned_object) if needs_version else self.base
        if self.is_publishing:
            versioned_object.published = version
        versioned_object.name = (versioned_object.published or version).name
        versioned_object.save()
        self._save_relations(versioned_object)
        return versioned_object

    def get_audit_events(self, before: Json, after: Json) -> Iterator[AuditEvent]:
        detail = {"version": after["version"]}
        if before.get("version") != after["version"]:
            yield "rolled_back" if "restored_from" in self.context else "changed" if before else "created", detail
        if before.get("published_version") != after["published_version"]:
            yield "published", detail

    def _create_version(self, versioned_object: VersionedObject) -> AnyVersion:
        version = self._build_version()
        setattr(version, versioned_object.kind_name, versioned_object)
        version.number = self.base.number + 1 if self.base else 1
        version.group_names = self.group_names
        version.restored_from = self.context.get("restored_from")
        version.author = self.context["author"]
        version.save()
        return version

    def _save_relations(self, versioned_object: VersionedObject) -> None:
        changes = {
            name: [self.live_relations[name], ids]
            for name, ids in self.relations.items()
            if ids != self.live_relations[name]
        }
        for name in changes.keys() - self.deferred_names:
            self.apply_relation(versioned_object, name, changes.pop(name)[1])
        DraftRelations.objects.filter(**{versioned_object.kind_name: versioned_object}).delete()
        if changes:
            DraftRelations.objects.create(**{versioned_object.kind_name: versioned_object}, changes=changes)

    @property
    def has_content_changes(self) -> bool:
        """Compares by `repr`, since key order reaches the model and 1 must differ from True."""
        return not self.base or repr(get_version_content(self._build_version())) != repr(get_version_content(self.base))

    def _build_version(self) -> Any:
        values, field = self.validated_data["values"], self.version_model._meta.get_field
        return self.version_model(**{field(name).attname: value for name, value in values.items()})


def publish_version(
    serializer: type[VersionedSerializer],
    author: User,
    versioned_object: VersionedObject,
    version: AnyVersion,
    options: Json,
) -> VersionedObject:
    """Publish the newest version, or roll back by publishing a copy of an earlier one, with the live relations.

    Either is validated like any save. `options` may hold `based_on` and `secret_value`.
    """
    data = get_version_content(version) | {name: value for name, value in options.items() if value} | {"publish": True}
    is_rollback = version != get_latest_version(versioned_object)
    return save_instance(
        serializer, author, data, versioned_object, restored_from=version.number, ignore_draft=is_rollback
    )
