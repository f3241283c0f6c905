-- Attributes, units and profiles; and checks, so that the statement which writes a bad row fails. Nodes check every row
-- again. The new tables may have outlived the older ones, hence IF NOT EXISTS. No foreign key or view leads from them to
-- the older ones, so that a dump of those can still be restored.

-- The grammar of limits.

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

CREATE OR REPLACE FUNCTION ringlimit_is_unit(name text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT name ~ '^[a-z][a-z0-9_]{0,31}$'
        AND name !~ '^(calls?|cost|concurrent|total|soft|burst|lockout|from|in|calendar|with|unlimited)$'
$$;

-- Returns null unless the text is a number such as 200k.
CREATE OR REPLACE FUNCTION ringlimit_number(given text) RETURNS numeric LANGUAGE sql IMMUTABLE AS $$
    SELECT parts[1]::numeric * CASE parts[2] WHEN 'k' THEN 1e3 WHEN 'M' THEN 1e6 WHEN 'G' THEN 1e9 ELSE 1 END
    FROM regexp_match(given, '^(\d+)([kMG]?)$') AS parts
$$;

-- Returns a name for the count that one limit uses, or fails with the cause.
CREATE OR REPLACE FUNCTION ringlimit_count_of(given text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    one     CONSTANT text := btrim(regexp_replace(given, '\s+', ' ', 'g'));
    soft    CONSTANT boolean := one ~* ' soft$';
    -- The number; then concurrent; or else a unit, and total or a span.
    parts   CONSTANT text[] := regexp_match(regexp_replace(one, ' soft$', '', 'i'),
        '^(\d+(?:[kmg]\M)?)(?: ?(concurrent)|( ?calls?| \w+)?(?: (total)| ?/ ?(.+)))$', 'i');
    most    CONSTANT numeric := ringlimit_number(parts[1]);
    unit    CONSTANT text := regexp_replace(lower(btrim(parts[3])), '^call$', 'calls');
    clauses CONSTANT text[] := regexp_split_to_array(parts[5], ' (?=(burst|lockout|from|in)( |$))', 'i');
    period  CONSTANT text := coalesce(lower(parts[4]), substring(lower(clauses[1]) FROM '^calendar ?(.*)'));
    ms      CONSTANT numeric := CASE WHEN period IS NULL THEN ringlimit_window_ms(clauses[1]) END;
    burst text; lockout text; first_day text; zone text; problem text;
BEGIN
    SELECT max(value) FILTER (WHERE word = 'burst'), max(value) FILTER (WHERE word = 'lockout'),
        max(lower(value)) FILTER (WHERE word = 'from'), max(value) FILTER (WHERE word = 'in'),
        CASE WHEN count(*) > count(DISTINCT word) THEN 'has an option twice' END
    INTO burst, lockout, first_day, zone, problem
    FROM unnest(clauses[2:]) AS clause, lower(split_part(clause, ' ', 1)) AS word, substr(clause, length(word) + 2) AS value;

    problem := coalesce(problem, CASE
        WHEN most IS NULL OR octet_length(btrim(given)) > 256 THEN 'must be a count and a window, such as 1000/10s'
        WHEN unit <> 'calls' AND NOT ringlimit_is_unit(unit) THEN 'has a unit with a name that no unit can have'
        WHEN parts[2] IS NOT NULL THEN CASE WHEN most > 100000 THEN 'must have a count from 0 to 100000' END
        WHEN period IS NOT NULL THEN CASE
            WHEN period NOT IN ('day', 'week', 'month', 'year') AND parts[4] IS NULL
                THEN 'must name a calendar day, week, month or year'
            WHEN most > 1e15 THEN 'must have a count from 0 to 1000000000000000'
            WHEN coalesce(burst, lockout) IS NOT NULL THEN 'is a calendar count, which can have no burst or lockout'
            WHEN first_day IS NOT NULL
                AND (period <> 'month' OR first_day !~ '^0*([1-9]|[12]\d|3[01])$' AND NOT ringlimit_is_unit(first_day))
                THEN 'can have from only after calendar month, with a day from 1 to 31 or an attribute'
            WHEN zone !~ '^([uU][tT][cC]|[A-Z][\w+-]*(/[\w+-]+){0,2})$' THEN 'must name a time zone such as Europe/Berlin'
            END
        WHEN ms IS NULL THEN 'must have a window from 1ms to 31d, such as 10s or 1m30s'
        WHEN most > 4e9 THEN 'must have a count from 0 to 4000000000; only a calendar limit can have more'
        WHEN coalesce(first_day, zone) IS NOT NULL THEN 'is a sliding window, which has no first day or time zone'
        WHEN soft AND coalesce(burst, lockout) IS NOT NULL THEN 'is soft, so it can have no burst or lockout'
        WHEN lockout IS NOT NULL AND ringlimit_window_ms(lockout) IS NULL THEN 'must have a lockout from 1ms to 31d'
        WHEN burst IS NOT NULL AND (most = 0 OR coalesce(ringlimit_number(burst), 0) NOT BETWEEN 1 AND 1e9)
            THEN 'must have a rate of at least 1 and a burst from 1 to 1000000000'
        WHEN div(ringlimit_number(burst) * ms, nullif(most, 0)) > 2678400000 THEN 'would take over 31d to fill'
        END);
    IF problem IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = format('limit %L %s', left(one, 60), problem);
    END IF;
    PERFORM now() AT TIME ZONE zone; -- fails for one that the database does not know
    RETURN format('%s %s %s %s %s %s %s', unit, ms, burst IS NULL, period,
        ltrim(coalesce(first_day, '1'), '0'), coalesce(lower(zone), 'utc'), soft);
END $$;

CREATE OR REPLACE FUNCTION ringlimit_check_limits(limits text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF limits ~* '^\s*unlimited\s*$' THEN
        RETURN true;
    ELSIF (SELECT count(DISTINCT ringlimit_count_of(one)) FROM unnest(string_to_array(limits, ',')) AS one) NOT BETWEEN 1 AND 8 THEN
        RAISE check_violation USING MESSAGE = 'limits must be unlimited, or 1 to 8 limits such as 100/10s';
    END IF;
    RETURN true;
END $$;

-- The tables.

-- A rule's values are strings, so that one rule has one key.
CREATE OR REPLACE FUNCTION ringlimit_check_attributes(attributes jsonb, kind text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    problem text;
BEGIN
    IF jsonb_typeof(attributes) <> 'object' OR attributes = '{}' THEN
        RAISE check_violation USING MESSAGE = 'attributes must be an object that is not empty, such as {"plan": "pro"}';
    END IF;
    SELECT coalesce(min(format('the attribute %L ', left(key, 40)) || CASE
        WHEN key !~ '^[a-z][a-z0-9_]{0,31}$' THEN 'must be a letter and up to 31 letters, digits or underscores, in lower case'
        WHEN jsonb_typeof(value) <> 'string' AND (kind = 'rule' OR jsonb_typeof(value) <> 'number') THEN 'must be a string'
        WHEN octet_length(value #>> '{}') NOT BETWEEN 1 AND 512 THEN 'must have 1 to 512 bytes'
        WHEN kind <> 'rule' AND key IN ('user', 'service', 'group', 'address', 'subnet', kind) THEN 'cannot be in this profile'
        WHEN key IN ('address', 'subnet') OR key IN ('service', 'group') AND value #>> '{}' NOT LIKE '%*'
            THEN 'goes in a column of its own'
        END), CASE WHEN count(*) FILTER (WHERE key NOT IN ('user', 'service', 'group', 'account')) > 16
            THEN 'there can be at most 16 attributes' END)
    INTO problem FROM jsonb_each(attributes);
    IF problem IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = problem;
    END IF;
    RETURN true;
END $$;

-- Rules that have a `with` are apart, as SQL for the other tables relies on their keys.
CREATE TABLE IF NOT EXISTS ringlimit_attribute_rules (
    policy     text    NOT NULL DEFAULT 'default',
    user_id    text    NOT NULL DEFAULT '' CHECK (octet_length(user_id) <= 512),
    group_name text    NOT NULL DEFAULT '' CHECK (octet_length(group_name) <= 512),
    address    text    NOT NULL DEFAULT '' CONSTRAINT address_is_a_range_with_its_length
        CHECK (address = coalesce(text(nullif(address, '')::cidr), '') AND address NOT LIKE '::ffff:%'),
    service    text    NOT NULL DEFAULT '' CHECK (octet_length(service) <= 512),
    attributes jsonb   NOT NULL CHECK (ringlimit_check_attributes(attributes, 'rule')),
    shadow     boolean NOT NULL DEFAULT false,
    limits     text    NOT NULL,
    PRIMARY KEY (policy, user_id, group_name, address, service, attributes, shadow),
    CONSTRAINT one_of_user_group_and_address
        CHECK (num_nonnulls(nullif(user_id, ''), nullif(group_name, ''), nullif(address, '')) <= 1),
    CONSTRAINT empty_matches_everything_not_star CHECK ('*' NOT IN (user_id, group_name, service))
);

CREATE TABLE IF NOT EXISTS ringlimit_profiles (
    kind       text  CONSTRAINT kind_is_user_or_account CHECK (kind IN ('user', 'account')),
    name       text  CHECK (octet_length(name) BETWEEN 1 AND 512),
    attributes jsonb NOT NULL CHECK (ringlimit_check_attributes(attributes, kind)),
    PRIMARY KEY (kind, name)
);

CREATE TABLE IF NOT EXISTS ringlimit_names (
    kind text CONSTRAINT kind_is_unit_or_stored CHECK (kind IN ('unit', 'stored')),
    name text CONSTRAINT name_is_in_lower_case_and_not_reserved CHECK (CASE WHEN kind = 'unit' THEN ringlimit_is_unit(name)
        ELSE name ~ '^[a-z][a-z0-9_]{0,31}$' AND name NOT IN ('user', 'service', 'group', 'address', 'subnet') END),
    PRIMARY KEY (kind, name)
);

ALTER TABLE ringlimit_policies
    ADD IF NOT EXISTS fair text CONSTRAINT fair_is_an_attribute_outside_per_and_not_global
        CHECK (fair IS NULL OR fair ~ '^[a-z][a-z0-9_]{0,31}$' AND NOT global AND per !~* ('\m' || fair || '\M')),
    ADD IF NOT EXISTS prices text[] NOT NULL DEFAULT '{}' CONSTRAINT prices_are_rows_of_which_only_the_last_has_no_with
        CHECK (array_to_string(prices, ';') ~ '^((\w+=[\d.]+( \w+=[\d.]+)* with [^;]+;)*\w+=[\d.]+( \w+=[\d.]+)*)?$'),
    DROP CONSTRAINT IF EXISTS per_is_none_or_one_subject_with_or_without_service,
    DROP CONSTRAINT IF EXISTS per_is_none_or_up_to_six_attributes,
    ADD CONSTRAINT per_is_none_or_up_to_six_attributes CHECK (per ~* '^\s*none\s*$' OR per !~* '\m(\w+)\M.*\m\1\M|\mnone\M'
        AND per ~* '^\s*[a-z][a-z0-9_]{0,31}\s*(,\s*[a-z][a-z0-9_]{0,31}\s*){0,5}$');

-- The log of changes. To nodes of the last release, a new kind of key looks like an old one that has not changed.

ALTER TABLE ringlimit_changes ADD attributes jsonb, ADD profile text;

CREATE OR REPLACE FUNCTION ringlimit_log_attribute_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    now bigint := (SELECT revision FROM ringlimit_state);
BEGIN
    IF TG_TABLE_NAME = 'ringlimit_names' AND EXISTS (SELECT FROM touched) OR EXISTS (SELECT FROM touched OFFSET 10000) THEN
        UPDATE ringlimit_state SET logged_after = revision;
        DELETE FROM ringlimit_changes;
    ELSIF TG_TABLE_NAME = 'ringlimit_profiles' THEN
        INSERT INTO ringlimit_changes (revision, member, user_id, profile) SELECT now, true, t.name, t.kind FROM touched t;
    ELSIF TG_TABLE_NAME = 'ringlimit_attribute_rules' THEN
        INSERT INTO ringlimit_changes (revision, member, policy, user_id, group_name, address_key, service, shadow, attributes)
        SELECT now, false, t.policy, t.user_id, t.group_name, t.address, t.service, t.shadow, t.attributes FROM touched t;
    END IF;
    RETURN NULL;
END $$;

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
    FOREACH name IN ARRAY '{rules, members, policies, policy_rules, attribute_rules, profiles, names}'::text[] LOOP
        EXECUTE format('ALTER TABLE %I ENABLE REPLICA TRIGGER replica_statement, ENABLE REPLICA TRIGGER replica_row',
            'ringlimit_' || name);
    END LOOP;
END $$;

-- What no single row shows. It is checked at the commit, so the statements of a transaction may come in any order.

-- Says why a policy cannot have a rule, or returns null. With no limits, it checks the policy's prices.
CREATE OR REPLACE FUNCTION ringlimit_misfit(policy text, limits text, weighted boolean) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    p ringlimit_policies;
    unit text;
BEGIN
    SELECT * INTO p FROM ringlimit_policies WHERE name = policy;
    SELECT min(lower(used[1])) INTO unit FROM (
        SELECT regexp_matches(limits, '(?:^|,)\s*\d+[kMG]?\s+(\w+)', 'g')
        UNION ALL SELECT regexp_matches(split_part(row, ' with ', 1), '(\w+)=', 'g') FROM unnest(p.prices) AS row WHERE limits IS NULL
    ) AS u (used) WHERE ringlimit_is_unit(lower(used[1]))
        AND NOT EXISTS (SELECT FROM ringlimit_names WHERE (kind, name) = ('unit', lower(used[1])));
    RETURN format('policy %s', policy) || CASE
        WHEN p.name IS NULL AND policy <> 'default' THEN ' is not in ringlimit_policies'
        WHEN limits ~* '\slockout\s' AND p.per !~* '\m(user|account|address|subnet)\M'
            THEN ': a count that all callers share cannot have a lockout'
        WHEN weighted AND p.fair IS NULL THEN ': a rule can have a weight only if its policy is fair'
        ELSE format(': the unit %s', unit) || CASE WHEN unit IS NOT NULL THEN ' is not declared in ringlimit_names' END END;
END $$;

CREATE OR REPLACE FUNCTION ringlimit_check_policy() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    checked text[]; -- policies; null for all
    problem text;
    many CONSTANT integer := 1000; -- rows, after which one reading of the tables serves for the rest
    seen integer := 1;
BEGIN
    IF TG_TABLE_NAME = 'ringlimit_policies' THEN
        IF TG_OP = 'INSERT' AND (SELECT count(*) FROM ringlimit_policies WHERE name <> 'default') >= 16 THEN
            RAISE check_violation USING MESSAGE = 'there can be at most 16 policies, counting default';
        END IF;
        checked := ARRAY[OLD.name, NEW.name];
    ELSIF TG_TABLE_NAME <> 'ringlimit_names' THEN
        IF split_part(current_setting('ringlimit.seen', true), '|', 1) = statement_timestamp()::text THEN
            seen := split_part(current_setting('ringlimit.seen'), '|', 2)::integer + 1;
        END IF;
        IF seen > many THEN
            RETURN NULL;
        END IF;
        PERFORM set_config('ringlimit.seen', format('%s|%s', statement_timestamp(), seen), true);
        IF seen < many THEN
            checked := ARRAY[coalesce(to_jsonb(NEW) ->> 'policy', 'default')];
            IF ringlimit_misfit(checked[1], NEW.limits, NEW.weight IS NOT NULL) IS NULL THEN
                RETURN NULL; -- otherwise read the tables, as a later statement may have mended the row
            END IF;
        END IF;
    END IF;
    SELECT min(ringlimit_misfit(policy, limits, weighted)) INTO problem FROM (
        SELECT 'default' AS policy, limits, weight IS NOT NULL AS weighted FROM ringlimit_rules
        UNION SELECT policy, limits, weight IS NOT NULL FROM ringlimit_policy_rules
        UNION SELECT policy, limits, weight IS NOT NULL FROM ringlimit_attribute_rules
        UNION SELECT name, NULL, false FROM ringlimit_policies
    ) AS rule WHERE checked IS NULL OR policy = ANY (checked);
    IF problem IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = problem;
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION ringlimit_delete_attribute_rules() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    DELETE FROM ringlimit_attribute_rules WHERE policy <> 'default' AND (policy = OLD.name OR TG_OP = 'TRUNCATE');
    RETURN NULL;
END $$;

DO $$
DECLARE
    -- The commonest limits skip the functions, which are slow beside a bulk load.
    unit CONSTANT text := '(?!(calls?|cost|concurrent|total|soft|burst|lockout|from|in|calendar|with|unlimited)\M)[a-z][a-z0-9_]{0,31}';
    plain CONSTANT text := format('\d{1,9}( calls| %1$s)?( total|/([1-9]\d?[smh]|[1-9]d|calendar (day|week|month( from %1$s)?|year)))( soft)?',
        unit);
    plain_list CONSTANT text := format('^(unlimited|%1$s(, %1$s){0,2})$', plain);
    check_policy CONSTANT text := 'DROP TRIGGER IF EXISTS check_policy ON %1$I;
        CREATE CONSTRAINT TRIGGER check_policy AFTER %2$s ON %1$I DEFERRABLE INITIALLY DEFERRED
        FOR EACH ROW WHEN (%3$s) EXECUTE FUNCTION ringlimit_check_policy()';
    name text;
    event text[];
BEGIN
    FOREACH name IN ARRAY '{count_of, check_limits, log_attribute_change, replica_change, misfit, check_policy,
        delete_attribute_rules}'::text[] LOOP
        EXECUTE format('ALTER FUNCTION %I SET search_path = %I, pg_temp', 'ringlimit_' || name, current_schema());
    END LOOP;
    REVOKE ALL ON FUNCTION ringlimit_log_attribute_change, ringlimit_replica_change, ringlimit_check_policy,
        ringlimit_delete_attribute_rules FROM PUBLIC;

    FOREACH name IN ARRAY ARRAY['ringlimit_rules', 'ringlimit_policy_rules', 'ringlimit_attribute_rules'] LOOP
        -- NOT VALID, as a bad row may be there already.
        EXECUTE format('ALTER TABLE %I ADD IF NOT EXISTS weight integer CHECK (weight BETWEEN 1 AND 10000),
            DROP CONSTRAINT IF EXISTS limits_are_unlimited_or_count_slash_window, DROP CONSTRAINT IF EXISTS limits_are_valid,
            ADD CONSTRAINT limits_are_valid CHECK (limits ~ %L OR ringlimit_check_limits(limits)) NOT VALID', name, plain_list);
        EXECUTE format(check_policy, name, 'INSERT OR UPDATE', CASE WHEN name = 'ringlimit_attribute_rules' THEN 'true'
            ELSE $when$NEW.weight IS NOT NULL OR NEW.limits ~* '\slockout\s|(^|,)\s*\d+[kmg]?\s+[a-z]'$when$ END);
    END LOOP;
    EXECUTE format(check_policy, 'ringlimit_policies', 'INSERT OR UPDATE OR DELETE', 'true');
    EXECUTE format(check_policy, 'ringlimit_names', 'UPDATE OR DELETE', $when$OLD.kind = 'unit'$when$);

    FOREACH name IN ARRAY ARRAY['ringlimit_attribute_rules', 'ringlimit_profiles', 'ringlimit_names'] LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS begin_change ON %1$I;
            CREATE TRIGGER begin_change BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$I
            EXECUTE FUNCTION ringlimit_begin_change()', name);
        FOREACH event SLICE 1 IN ARRAY ARRAY[['insert', 'new'], ['update', 'old'], ['update', 'new'], ['delete', 'old']] LOOP
            EXECUTE format('DROP TRIGGER IF EXISTS log_%2$s_%3$s ON %1$I;
                CREATE TRIGGER log_%2$s_%3$s AFTER %2$s ON %1$I REFERENCING %3$s TABLE AS touched
                EXECUTE FUNCTION ringlimit_log_attribute_change()', name, event[1], event[2]);
        END LOOP;
    END LOOP;

    -- Logical replication fires triggers only for rows. The one for statements takes the writers' lock before any row's.
    FOREACH name IN ARRAY '{rules, members, policies, policy_rules, attribute_rules, profiles, names}'::text[] LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS replica_statement ON %1$I; DROP TRIGGER IF EXISTS replica_row ON %1$I;
            CREATE TRIGGER replica_statement BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$I
                EXECUTE FUNCTION ringlimit_replica_change();
            CREATE TRIGGER replica_row AFTER INSERT OR UPDATE OR DELETE ON %1$I
                FOR EACH ROW EXECUTE FUNCTION ringlimit_replica_change()', 'ringlimit_' || name);
    END LOOP;
    PERFORM ringlimit_enable_replica_triggers();
END $$;

DROP TRIGGER IF EXISTS delete_rules ON ringlimit_policies;
CREATE TRIGGER delete_rules AFTER DELETE ON ringlimit_policies FOR EACH ROW EXECUTE FUNCTION ringlimit_delete_attribute_rules();
DROP TRIGGER IF EXISTS truncate_rules ON ringlimit_policies;
CREATE TRIGGER truncate_rules AFTER TRUNCATE ON ringlimit_policies EXECUTE FUNCTION ringlimit_delete_attribute_rules();
DROP TRIGGER IF EXISTS check_user ON ringlimit_attribute_rules;
CREATE TRIGGER check_user BEFORE INSERT OR UPDATE OF user_id ON ringlimit_attribute_rules FOR EACH ROW
    WHEN (starts_with(NEW.user_id, 'ip:')) EXECUTE FUNCTION ringlimit_check_user();
