from django.urls import include, path

from everdict.workspaces import account_views, views

workspace_patterns = [
    path("", views.workspace_home_view),
    path("settings/workspace", views.workspace_settings_view, name="workspace-settings"),
    path("settings/workspace/delete", views.workspace_delete_view, name="delete-workspace"),
    path("settings/workspace/leave", views.workspace_leave_view, name="leave-workspace"),
    path("settings/members", views.member_list_view, name="members"),
    path("settings/members/<int:member_id>", views.member_update_view, name="member"),
    path("settings/invites/<int:invitation_id>/revoke", views.invitation_revoke_view, name="revoke-invitation"),
    path("settings/keys", views.api_key_list_view, name="keys"),
    path("settings/keys/<slug:prefix>/revoke", views.api_key_revoke_view, name="revoke-key"),
]

urlpatterns = [
    path("", views.home_view, name="home"),
    path("workspaces/new", views.workspace_create_view, name="new-workspace"),
    path("join/<slug:secret>", account_views.join_view, name="join"),
    path("accounts/password/reset-link/", account_views.reset_link_view, name="reset-link"),
    path("<workspace:workspace_slug>/", include(workspace_patterns)),
]
