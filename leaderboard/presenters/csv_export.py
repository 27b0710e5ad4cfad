import csv
import io

from leaderboard.schemas.leaderboard import LeaderboardResponse, LeaderboardRow


def render_csv(leaderboard: LeaderboardResponse) -> bytes:
    """Render unknown values as empty cells, after a byte order mark that makes Excel read the file as UTF-8."""
    records, output = [_to_record(row) for row in leaderboard.rows], io.StringIO()
    # Text is quoted, so that a semicolon in a name does not start a new cell in locales where it is the delimiter.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    if records:
        writer.writerow(records[0].keys())
    writer.writerows(map(escape_formula, record.values()) for record in records)
    return output.getvalue().encode("utf-8-sig")


def _to_record(row: LeaderboardRow) -> dict[str, object]:
    best_rank, worst_rank = row.rank_range or (None, None)
    low, high = row.interval or (None, None)
    return {
        "rank": row.rank, "bestRank": best_rank, "worstRank": worst_rank,
        "harness": row.harness.id, "version": row.harness.version, "variant": row.harness.variant,
        "model": row.model, "system": row.system, "drift": row.drift,
        "score": row.score, "low": low, "high": high, "passRate": row.pass_rate, "mean": row.mean,
        "cases": row.cases, "runs": row.runs, "partial": row.partial, "summaryOnly": row.summary_only,
        "usd": row.usd, "estimated": row.estimated, "usdPerSolved": row.usd_per_solved,
        "tokens": row.tokens, "seconds": row.seconds,
        "createdAt": row.created_at.isoformat(), "scorecardId": row.scorecard_id, "mixedJudges": row.mixed_judges,
    } | _to_group_columns(row)  # fmt: skip


def _to_group_columns(row: LeaderboardRow) -> dict[str, object]:
    return {
        f"{name}.{group.value}": value
        for group in row.groups or ()
        for name, value in zip(("score", "low", "high"), (group.score, *(group.interval or (None, None))), strict=True)
    }


def escape_formula(value: object) -> object:
    """Prefix text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and (value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
