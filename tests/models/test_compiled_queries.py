from django.contrib.auth.models import User

from chat.models.compiled_queries import compile_query


@compile_query
def select_users(names, min_id, admins_only):
    users = User.objects.filter(username__in=names, pk__gt=min_id).order_by("pk")
    return users.filter(is_superuser=True) if admins_only else users


def test_each_call_binds_its_own_arguments_and_queries_again(owner, outsider, admin):
    assert select_users(["owner"], 0, False) == [owner]
    assert select_users(["outsider"], 0, False) == [outsider]
    assert select_users(["owner", "outsider", "admin"], owner.pk, False) == [outsider, admin]
    assert select_users(["owner", "outsider", "admin"], 0, True) == [admin]
    owner.delete()
    assert select_users(["owner"], 0, False) == []


def test_arguments_are_bound_as_parameters(owner):
    assert select_users(["' OR 1=1 --", "%s"], 0, False) == []
    assert select_users(["owner"], 10**30, False) == []
