"""The URLs that the dashboard benchmark requests. `{ago[30]}` is the date 30 days ago."""

STATISTICS_URLS = [
    *(
        f"{page}?{period}"
        for page in ("/dashboard/", "/dashboard/reliability/")
        for period in ("period=24h", "period=30d", "period=90d", "period=all", "since={ago[170]}&until={ago[5]}")
    ),
    "/dashboard/?period=90d&view=table&page=30",
    "/dashboard/?since=2000-01-01&until=2099-12-31",
    "/dashboard/?period=90d&user=2",
    "/dashboard/?period=90d&provider=1&model=atlas-large",
    "/dashboard/reliability/routing/",
    *(
        f"/dashboard/calls/?period=all&{filters}"
        for filters in (
            "",
            "before=1000",
            "status=mistake&provider=1&model=atlas-large",
            "status=unknown_tool&provider=4&model=pocket-8b",
            "status=failure&tool=12",
            "status=timed&tool=1",
            "tool=1",
            "tool=1&version=1",
            "tool=1&argument=date",
            "argument=never",
            "user=2",
            "user=500",
            "user=deleted",
            "model=never",
            "provider=4&tool=12&status=outcome_unknown",
            "kind=requests",
            "kind=requests&status=failed&provider=4&model=pocket-8b",
            "kind=requests&status=mistake&provider=1&model=atlas-large",
            "kind=requests&status=unpriced&provider=1&model=atlas-large",
            "kind=requests&status=interrupted",
            "kind=requests&provider=1",
            "kind=requests&provider=1&status=failed",
            "status=ok&user=deleted",
            "tool=1&model=never",
            "kind=requests&model=never",
            "kind=requests&currency=RUB&user=2",
            "kind=requests&currency=GBP",
            "kind=runs&status=failed&user=500",
            "kind=runs&status=cancelled",
            "kind=runs&status=completed&user=deleted",
        )
    ),
    *(f"/api/stats/{name}/" for name in ("models", "tools", "users", "usage", "routing")),
]

LOG_URLS = [
    "/dashboard/users/",
    *(
        f"/dashboard/log/?{filters}"
        for filters in (
            "",
            "before=100",
            "user=2",
            "username=user499",
            "assistant=6",
            "provider=1",
            "model=atlas-large",
            "model=never",
            "provider=4&model=atlas-large",
            "tool=1",
            "tool=12&status=outcome_unknown",
            "status=ok",
            "status=mistake",
            "status=awaiting_approval",
            "run=failed",
            "run=cancelled",
            "feedback=down",
            "flagged=yes",
            "since={ago[1]}",
            "since={ago[170]}&until={ago[130]}",
            "since={ago[20]}&before=85000",
            "until={ago[300]}",
            "user=300&until={ago[2]}",
            "run=completed&until={ago[170]}",
            # Common values that rarely or never occur together.
            "assistant=1&model=pocket-8b",
            "provider=1&status=ok&tool=1&run=completed&assistant=6",
            "model=pocket-8b&run=failed",
            "model=pocket-8b&tool=2&status=ok&feedback=up&since={ago[90]}",
            "model=taiga-pro&tool=3&status=ok&run=completed&user=2",
            "user=2&assistant=1&model=atlas-large&tool=1&status=mistake&feedback=down&flagged=yes&since={ago[90]}",
            "q=the",
            "q=refund+order",
            "q=заказ",
            "q=tutuba",
            "q=nowhere",
            "q=the&flagged=yes",
            "q=the&username=user499",
            "q=the&status=outcome_unknown",
            "q=the&assistant=1&model=pocket-8b",
            "q=the&until={ago[170]}",
            "q=refund&feedback=up&status=mistake",
            "q=refund&tool=12&status=failure&model=boreal-2",
            "q=the+refund+order&flagged=yes",
            "q=the+and+to&status=timeout&feedback=down",
            "q=заказ&status=outcome_unknown",
            "q=tutuba&status=ok&model=atlas-large",
            "q=tutuba&status=mistake&feedback=down",
        )
    ),
    *(f"/dashboard/log/{page}" for page in ("500/", "63317/", "1/?run=1", "attempts/400000/", "calls/100000/")),
    *(
        f"/dashboard/audit/?{filters}"
        for filters in (
            "",
            "actor=nobody",
            "actor=chief&action=evaluation.started",
            "action=conversation.read&subject=%235",
            "action=conversation.read&until={ago[170]}",
            "since={ago[170]}&until={ago[5]}",
        )
    ),
    *(f"/dashboard/checks/{page}" for page in ("", "1/", "evaluations/", "evaluations/1/", "evaluations/new/")),
    "/dashboard/checks/tool-versions/1/",
    *(f"/api/{path}" for path in ("logs/conversations/", "logs/conversations/500/", "evaluations/1/results/")),
]

URLS = STATISTICS_URLS + LOG_URLS
