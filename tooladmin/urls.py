"""Each subject's package provides `pages` and `api` in its `urls` module."""

from django.urls import include, path

from tooladmin.assistants import urls as assistants
from tooladmin.checks import urls as checks
from tooladmin.configuration import urls as configuration
from tooladmin.groups import urls as groups
from tooladmin.invitations import urls as invitations
from tooladmin.logs import urls as logs
from tooladmin.providers import urls as providers
from tooladmin.quotas import urls as quotas
from tooladmin.secrets import urls as secrets
from tooladmin.setup import urls as setup
from tooladmin.site_settings import urls as site_settings
from tooladmin.stats import urls as stats
from tooladmin.tools import urls as tools
from tooladmin.users import urls as users

SUBJECTS = (
    configuration,
    tools,
    assistants,
    providers,
    secrets,
    site_settings,
    logs,
    checks,
    stats,
    users,
    invitations,
    groups,
    quotas,
    setup,
)

urlpatterns = [
    path("dashboard/", include(([page for subject in SUBJECTS for page in subject.pages], "dashboard"))),
    path("api/", include([route for subject in SUBJECTS for route in subject.api])),
]
