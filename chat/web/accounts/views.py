from allauth.account import views as allauth
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.forms import Form
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.utils import translation
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from chat.accounts import invitations, preferences, sso, tokens
from chat.accounts.access import SignedInRequest
from chat.accounts.forms import NameForm, ProfileForm, TokenForm
from chat.accounts.roles import get_role
from chat.web.query_parameters import get_post_data


def open_invitation(request: HttpRequest, token: str) -> HttpResponse:
    """Store `token` in the session without redeeming it, since mail scanners and chat previews open links too."""
    if request.user.is_authenticated:
        messages.info(request, _("You already have an account. Sign out first to use this invitation."))
        return redirect("accounts:preferences")
    invitations.set_session_invitation(request, token)
    if not invitations.get_session_invitation(request):
        return render(request, "accounts/invitation_gone.html", status=404)
    return redirect("account_signup")


def reset_password(request: HttpRequest) -> HttpResponseBase:
    if settings.TOOLCHAT_SENDS_MAIL:
        return allauth.password_reset(request)
    return render(request, "accounts/ask_an_admin.html")


@login_required
def edit_preferences(request: SignedInRequest) -> HttpResponse:
    name_form = NameForm(get_post_data(request), instance=request.user)
    profile_form = ProfileForm(get_post_data(request), instance=preferences.get_profile(request.user))
    if not (name_form.is_valid() and profile_form.is_valid()):
        context = {
            "name_form": name_form,
            "profile_form": profile_form,
            "role": get_role(request.user),
            "sends_mail": settings.TOOLCHAT_SENDS_MAIL,
        }
        return render(request, "accounts/preferences.html", context)
    name_form.save()
    with translation.override(profile_form.save().language or translation.get_language()):
        messages.success(request, _("Your preferences are saved."))
    response = redirect("accounts:preferences")
    preferences.set_preference_cookies(request.user, response)
    return response


class ChangePasswordView(allauth.PasswordChangeView):
    template_name = "accounts/security.html"
    success_url = reverse_lazy("accounts:security")

    def form_valid(self, form: Form) -> HttpResponse:
        """Whoever knew the old password could have created a token, so keeping tokens is the explicit choice."""
        if "keep_tokens" not in self.request.POST:
            for token in tokens.get_user_tokens(self.request.user):
                tokens.revoke_token(token)
        return super().form_valid(form)


@login_required
def show_security(request: SignedInRequest) -> HttpResponseBase:
    context = {"connected": sso.is_connected(request.user), "has_tokens": tokens.get_user_tokens(request.user).exists()}
    if request.user.has_usable_password():
        return ChangePasswordView.as_view(extra_context=context)(request)
    return render(request, "accounts/security.html", context)


@login_required
@never_cache
def list_tokens(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(get_post_data(request)), ""
    if form.is_valid():
        _token, secret = tokens.create_token(request.user, form.cleaned_data["name"])
        form = TokenForm()
    context = {"form": form, "secret": secret, "tokens": tokens.get_user_tokens(request.user)}
    return render(request, "accounts/tokens.html", context)


@login_required
@require_POST
def revoke_token(request: SignedInRequest, pk: int) -> HttpResponse:
    tokens.revoke_token(get_object_or_404(tokens.get_user_tokens(request.user), pk=pk))
    messages.success(request, _("The token is revoked."))
    return redirect("accounts:tokens")
