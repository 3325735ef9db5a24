"""Submits a dashboard page's form as a browser would."""

from tests.tooladmin.tools.support import build_form_data


class LoadedForm:
    """A form that is loaded at construction, so that later database changes make it stale."""

    def __init__(self, client, path):
        self.client, self.url = client, f"/dashboard/{path}/"
        self.values = build_form_data(client.get(self.url))

    def submit(self, **changes):
        self.values |= {name.replace("__", "-"): value for name, value in changes.items()}
        self.response = self.client.post(self.url, self.values)
        return self.response

    def save(self, **changes):
        response = self.submit(**changes)
        assert "Location" in response or "HX-Redirect" in response, response.text
        return response

    @property
    def conflicts(self):
        return {".".join(conflict.path): conflict.key for conflict in self.response.context["form"].merge.conflicts}

    def confirm(self):
        return self.save(confirmed=self.response.context["form"].confirmation_key)
