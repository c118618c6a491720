"""The views over the ledger, for dashboards. Their SQL is the same on every warehouse."""

from loadsmith.bundle.environment import LEDGER_SCHEMA as SCHEMA

# Each after those that it reads. Changing one needs a new ledger format.
VIEWS = {
    "load_runs": f"""
SELECT project, environment, "load", source, area, tick, outcome, started_at, finished_at,
  CAST(EXTRACT(EPOCH FROM finished_at - started_at) AS DOUBLE PRECISION) AS seconds,
  rows_inserted, rows_updated, rows_deleted, rows_inserted + rows_updated + rows_deleted AS rows_written,
  "release", started_by, message, log_url
FROM {SCHEMA}.run""",
    "failing_loads": f"""
SELECT project, environment, entity, name, failed_tick, error, log_url, finished_at AS last_success_at
FROM {SCHEMA}.load_state
WHERE failed_tick IS NOT NULL""",
    # An area has published once as many loads have succeeded as it had then, so a load added later changes nothing.
    "publications": f"""
WITH firsts AS (
  SELECT project, environment, area, tick, MIN(finished_at) AS finished_at, MIN(area_loads) AS area_loads,
    MIN(deadline) AS deadline, MAX(next_deadline) AS next_deadline,
    ROW_NUMBER() OVER (PARTITION BY project, environment, area, tick ORDER BY MIN(finished_at)) AS loads_done
  FROM {SCHEMA}.run
  WHERE outcome = 'succeeded' AND area <> ''
  GROUP BY project, environment, area, tick, "load"
), cutoffs AS (
  SELECT project, environment, area, tick AS cutoff,
    MIN(finished_at) FILTER (WHERE loads_done >= area_loads) AS published_at,
    MIN(deadline) AS deadline, MAX(next_deadline) AS next_deadline
  FROM firsts
  GROUP BY project, environment, area, tick
)
SELECT project, environment, area, cutoff, published_at, deadline, next_deadline,
  CAST(EXTRACT(EPOCH FROM published_at - deadline) AS DOUBLE PRECISION) AS seconds_late,
  (project, environment, area, cutoff) IN (SELECT project, environment, area, cutoff FROM {SCHEMA}.waiver) AS is_waived
FROM cutoffs""",
    # An area that is no load's latest any more has been renamed or dropped, and owes nothing.
    "area_status": f"""
WITH areas AS (
  SELECT project, environment, area,
    MAX(cutoff) FILTER (WHERE published_at IS NOT NULL) AS published_cutoff, MAX(published_at) AS published_at,
    COALESCE(MAX(next_deadline) FILTER (WHERE published_at IS NOT NULL), MAX(deadline)) AS due_at
  FROM {SCHEMA}.publications
  GROUP BY project, environment, area
), present AS (
  SELECT DISTINCT project, environment, area
  FROM {SCHEMA}.load_state JOIN {SCHEMA}.run USING (project, environment, finished_at)
)
SELECT project, environment, area, published_cutoff, published_at, due_at, NOW() > due_at AS is_overdue,
  CAST(GREATEST(EXTRACT(EPOCH FROM NOW() - due_at), 0) AS DOUBLE PRECISION) AS seconds_overdue
FROM areas JOIN present USING (project, environment, area)""",
}
