-- The grammar of limits, so that the statement which writes a bad one fails. Nodes check every row again.

-- Returns null unless the text is a window from 1 ms to 31 days.
CREATE OR REPLACE FUNCTION ringlimit_window_ms(span text) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    unit_ms CONSTANT numeric[] := ARRAY[604800000, 86400000, 3600000, 60000, 1000, 1];
    parts text[] := regexp_match(span, '^(\d*) ?(\D+)$');
    ms numeric;
BEGIN
    IF parts IS NOT NULL THEN
        span := coalesce(nullif(parts[1], ''), '1') || CASE
            WHEN parts[2] ~* '^(msec|milliseconds?)$' THEN 'ms'
            WHEN parts[2] ~* '^(sec|second|min|minute|hr|hour|day|week)s?$' THEN lower(left(parts[2], 1))
            ELSE parts[2] END;
    ELSIF span ~ '^\d+$' THEN
        span := span || 's';
    END IF;
    parts := regexp_match(span, '^(?:(\d+)[wW])?(?:(\d+)[dD])?(?:(\d+)[hH])?(?:(\d+)m)?(?:(\d+)[sS])?(?:(\d+)[mM][sS])?$');
    SELECT sum(amount::numeric * each) INTO ms FROM unnest(parts, unit_ms) AS u (amount, each);
    RETURN CASE WHEN ms BETWEEN 1 AND 2678400000 THEN ms END;
END $$;

-- Returns a name for the count that one limit uses, or fails with the cause.
CREATE OR REPLACE FUNCTION ringlimit_count_of(given text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    one     CONSTANT text := btrim(regexp_replace(given, '\s+', ' ', 'g'));
    parts   CONSTANT text[] := regexp_match(one, '^(\d+) ?(?:concurrent|(calls?)? ?/ ?(.+))$', 'i');
    most    CONSTANT numeric := parts[1];
    clauses CONSTANT text[] := regexp_split_to_array(parts[3], ' (?=(burst|lockout|from|in)( |$))', 'i');
    period  CONSTANT text := substring(lower(clauses[1]) FROM '^calendar ?(.*)');
    ms      CONSTANT numeric := CASE WHEN period IS NULL THEN ringlimit_window_ms(clauses[1]) END;
    burst text; lockout text; first_day text; zone text; problem text;
BEGIN
    SELECT max(value) FILTER (WHERE word = 'burst'), max(value) FILTER (WHERE word = 'lockout'),
        max(value) FILTER (WHERE word = 'from'), max(value) FILTER (WHERE word = 'in'),
        CASE WHEN count(*) > count(DISTINCT word) THEN 'has an option twice' END
    INTO burst, lockout, first_day, zone, problem
    FROM unnest(clauses[2:]) AS clause, lower(split_part(clause, ' ', 1)) AS word, substr(clause, length(word) + 2) AS value;

    problem := coalesce(problem, CASE
        WHEN parts IS NULL OR octet_length(btrim(given)) > 256 THEN 'must be a count and a window, such as 1000/10s'
        WHEN clauses IS NULL THEN CASE WHEN most > 100000 THEN 'must have a count from 0 to 100000' END
        WHEN period IS NOT NULL THEN CASE
            WHEN period NOT IN ('day', 'week', 'month', 'year') THEN 'must name a calendar day, week, month or year'
            WHEN most > 1e15 THEN 'must have a count from 0 to 1000000000000000'
            WHEN coalesce(burst, lockout) IS NOT NULL THEN 'is a calendar count, which can have no burst or lockout'
            WHEN first_day IS NOT NULL AND (period <> 'month' OR first_day !~ '^0*([1-9]|[12]\d|3[01])$')
                THEN 'can have from only after calendar month, with a day from 1 to 31'
            WHEN zone !~ '^([uU][tT][cC]|[A-Z][\w+-]*(/[\w+-]+){0,2})$' THEN 'must name a time zone such as Europe/Berlin'
            END
        WHEN ms IS NULL THEN 'must have a window from 1ms to 31d, such as 10s or 1m30s'
        WHEN most > 4e9 THEN 'must have a count from 0 to 4000000000; only a calendar limit can have more'
        WHEN coalesce(first_day, zone) IS NOT NULL THEN 'is a sliding window, which has no first day or time zone'
        WHEN lockout IS NOT NULL AND ringlimit_window_ms(lockout) IS NULL THEN 'must have a lockout from 1ms to 31d'
        WHEN burst !~ '^0*([1-9]\d{0,8}|1000000000)$' OR burst IS NOT NULL AND most = 0
            THEN 'must have a rate of at least 1 and a burst from 1 to 1000000000'
        WHEN div(burst::numeric * ms, nullif(most, 0)) > 2678400000 THEN 'would take over 31d to fill'
        END);
    IF problem IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = format('limit %L %s', left(one, 60), problem);
    END IF;
    PERFORM now() AT TIME ZONE zone; -- fails for one that the database does not know
    RETURN format('%s %s %s %s %s %s', parts[2] IS NULL, ms, burst IS NULL, period,
        coalesce(first_day::integer, 1), coalesce(lower(zone), 'utc'));
END $$;

CREATE OR REPLACE FUNCTION ringlimit_check_limits(limits text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF limits ~* '^\s*unlimited\s*$' THEN
        RETURN true;
    ELSIF (SELECT count(DISTINCT ringlimit_count_of(one)) FROM unnest(string_to_array(limits, ',')) AS one) > 8 THEN
        RAISE check_violation USING MESSAGE = 'there can be at most 8 limits in one list';
    END IF;
    RETURN true;
END $$;

-- What no single row shows. It runs at the commit, so the statements of a transaction may come in any order.
CREATE OR REPLACE FUNCTION ringlimit_check_policy() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    checked CONSTANT text := to_jsonb(NEW) ->> TG_ARGV[0];
BEGIN
    IF TG_TABLE_NAME = 'ringlimit_policies' AND TG_OP = 'INSERT' THEN
        IF (SELECT count(*) FROM ringlimit_policies WHERE name <> 'default') >= 16 THEN
            RAISE check_violation USING MESSAGE = 'there can be at most 16 policies, counting default';
        END IF;
    END IF;
    IF EXISTS (SELECT FROM ringlimit_policies WHERE name = checked AND per ~* '^\s*(none|service)\s*$') THEN
        IF EXISTS (SELECT FROM ringlimit_policy_rules WHERE policy = checked AND limits ~* '\slockout\s') THEN
            RAISE check_violation USING MESSAGE = format('policy %s: a count that all callers share cannot have a lockout', checked);
        END IF;
    END IF;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS check_policy ON ringlimit_policies;
CREATE CONSTRAINT TRIGGER check_policy AFTER INSERT OR UPDATE ON ringlimit_policies DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ringlimit_check_policy('name');
DROP TRIGGER IF EXISTS check_policy ON ringlimit_policy_rules;
CREATE CONSTRAINT TRIGGER check_policy AFTER INSERT OR UPDATE ON ringlimit_policy_rules DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.limits ~* '\slockout\s') EXECUTE FUNCTION ringlimit_check_policy('policy');

-- With session_replication_role = replica the other triggers do not fire, so this has nodes read everything. It logs no
-- keys, as ringlimit_changes may be replicated too. It writes once in a transaction, however many rows that has.
CREATE OR REPLACE FUNCTION ringlimit_replica_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    UPDATE ringlimit_state SET revision = revision + 1, logged_after = revision + 1, replica_transaction = txid_current()
    WHERE replica_transaction <> txid_current() OR logged_after < revision;
    RETURN NULL;
END $$;

ALTER TABLE ringlimit_state ADD replica_transaction bigint NOT NULL DEFAULT 0;

-- Nodes call this too, because ENABLE TRIGGER ALL and USER leave every trigger firing for ordinary sessions only.
CREATE OR REPLACE FUNCTION ringlimit_enable_replica_triggers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['ringlimit_rules', 'ringlimit_members', 'ringlimit_policies', 'ringlimit_policy_rules'] LOOP
        EXECUTE format('ALTER TABLE %I ENABLE REPLICA TRIGGER replica_statement, ENABLE REPLICA TRIGGER replica_row', name);
    END LOOP;
END $$;

DO $$
DECLARE
    -- The commonest limits skip the function, which is slow beside a bulk load.
    plain CONSTANT text := '\d{1,9}( calls)?/([1-9]\d?[smh]|[1-9]d|calendar (day|week|month|year))';
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['ringlimit_count_of', 'ringlimit_check_limits', 'ringlimit_check_policy', 'ringlimit_replica_change'] LOOP
        EXECUTE format('ALTER FUNCTION %I SET search_path = %I, pg_temp', name, current_schema());
    END LOOP;
    REVOKE ALL ON FUNCTION ringlimit_check_policy, ringlimit_replica_change FROM PUBLIC;
    FOREACH name IN ARRAY ARRAY['ringlimit_rules', 'ringlimit_policy_rules'] LOOP
        -- NOT VALID, as a bad row may be there already.
        EXECUTE format('ALTER TABLE %I DROP CONSTRAINT IF EXISTS limits_are_valid,
            ADD CONSTRAINT limits_are_valid CHECK (limits ~ %L OR ringlimit_check_limits(limits)) NOT VALID',
            name, format('^(unlimited|%1$s(, %1$s){0,2})$', plain));
    END LOOP;
    -- Logical replication fires triggers only for rows. The one for statements takes the writers' lock before any row's.
    FOREACH name IN ARRAY ARRAY['ringlimit_rules', 'ringlimit_members', 'ringlimit_policies', 'ringlimit_policy_rules'] LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS replica_statement ON %1$I; DROP TRIGGER IF EXISTS replica_row ON %1$I;
            CREATE TRIGGER replica_statement BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$I
                EXECUTE FUNCTION ringlimit_replica_change();
            CREATE TRIGGER replica_row AFTER INSERT OR UPDATE OR DELETE ON %1$I
                FOR EACH ROW EXECUTE FUNCTION ringlimit_replica_change()', name);
    END LOOP;
    PERFORM ringlimit_enable_replica_triggers();
END $$;
