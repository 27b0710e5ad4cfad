from allauth.account import views as account_views
from allauth.account.models import EmailAddress
from django.contrib import admin
from django.contrib.auth.models import Group
from django.urls import include, path
from drf_spectacular.views import SpectacularJSONAPIView

from everdict.web import views

admin.autodiscover()
admin.site.unregister([Group, EmailAddress])  # roles come from workspaces, and no email is sent
admin.site.enable_nav_sidebar = False
admin.site.site_header = admin.site.site_title = "Everdict admin"
admin.site.has_permission = lambda request: request.user.is_active and request.user.is_superuser  # type: ignore[method-assign]

urlpatterns = [
    path("healthz", views.health_check_view),
    path("favicon.ico", views.favicon_view),
    path("admin/login/", views.admin_login_view),
    path("admin/", admin.site.urls),
    path("accounts/login/", account_views.login, name="account_login"),
    path("accounts/logout/", account_views.logout, name="account_logout"),
    path("accounts/password/change/", account_views.password_change, name="account_change_password"),
    path("accounts/password/set/", account_views.password_set, name="account_set_password"),
    path("accounts/inactive/", account_views.account_inactive, name="account_inactive"),
    path("api/schema", SpectacularJSONAPIView.as_view(authentication_classes=[]), name="schema"),
    path("api/docs", views.api_docs_view, name="api-docs"),
    path("", include("leaderboard.urls")),
    path("", include("scorecards.urls")),
    path("", include("everdict.workspaces.urls")),
]

handler400 = views.handle_bad_request
handler403 = views.handle_permission_denied
handler404 = views.handle_not_found
handler500 = views.handle_server_error
