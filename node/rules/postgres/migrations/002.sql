-- Policies and address rules have tables of their own, so that SQL for the first two tables keeps its meaning.
-- They may have outlived those, hence IF NOT EXISTS.
CREATE TABLE IF NOT EXISTS ringlimit_policies (
    name text PRIMARY KEY,
    per  text NOT NULL DEFAULT 'user, service',
    global boolean NOT NULL DEFAULT false,
    CONSTRAINT name_is_letters_digits_dots_and_dashes CHECK (name ~ '^[A-Za-z0-9._-]{1,64}$'),
    CONSTRAINT default_always_exists CHECK (lower(name) <> 'default' OR name = 'default' AND per = 'user, service'),
    CONSTRAINT per_is_none_or_one_subject_with_or_without_service CHECK (per ~*
        '^\s*(none|service|(service\s*,\s*)?(user|account|address|subnet)|(user|account|address|subnet)\s*,\s*service)\s*$')
);

CREATE TABLE IF NOT EXISTS ringlimit_policy_rules (
    policy     text    NOT NULL DEFAULT 'default',
    user_id    text    NOT NULL DEFAULT '' CHECK (octet_length(user_id) <= 512),
    group_name text    NOT NULL DEFAULT '' CHECK (octet_length(group_name) <= 512),
    address    cidr    CONSTRAINT ipv4_is_written_as_ipv4 CHECK (NOT address <<= '::ffff:0:0/96'),
    service    text    NOT NULL DEFAULT '' CHECK (octet_length(service) <= 512),
    shadow     boolean NOT NULL DEFAULT false,
    limits     text    NOT NULL,
    -- The last two columns are there for the keys.
    address_key text GENERATED ALWAYS AS (coalesce(text(address), '')) STORED,
    defined_by  text GENERATED ALWAYS AS (nullif(policy, 'default')) STORED
        CONSTRAINT policy_is_in_ringlimit_policies REFERENCES ringlimit_policies ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    PRIMARY KEY (policy, user_id, group_name, address_key, service, shadow),
    CONSTRAINT one_of_user_group_and_address CHECK (num_nonnulls(nullif(user_id, ''), nullif(group_name, ''), address) <= 1),
    CONSTRAINT empty_matches_everything_not_star CHECK ('*' NOT IN (user_id, group_name, service)),
    CONSTRAINT other_rules_of_default_go_in_ringlimit_rules CHECK (policy <> 'default' OR address IS NOT NULL)
);

ALTER TABLE ringlimit_changes
    ADD policy      text NOT NULL DEFAULT 'default',
    ADD address_key text NOT NULL DEFAULT '';

-- A change to the policies themselves is rare, so nodes read everything after one.
CREATE OR REPLACE FUNCTION ringlimit_begin_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    forgotten bigint;
BEGIN
    UPDATE ringlimit_state SET
        revision = revision + 1,
        logged_after = CASE WHEN TG_OP = 'TRUNCATE' OR TG_TABLE_NAME = 'ringlimit_policies' THEN revision + 1
            ELSE greatest(logged_after, revision - 10000) END
    RETURNING logged_after INTO forgotten;
    DELETE FROM ringlimit_changes WHERE revision <= forgotten;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION ringlimit_log_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    now bigint := (SELECT revision FROM ringlimit_state);
BEGIN
    IF EXISTS (SELECT FROM touched OFFSET 10000) THEN
        UPDATE ringlimit_state SET logged_after = revision;
        DELETE FROM ringlimit_changes;
    ELSIF TG_TABLE_NAME = 'ringlimit_members' THEN
        INSERT INTO ringlimit_changes (revision, member, user_id) SELECT now, true, t.user_id FROM touched t;
    ELSIF TG_TABLE_NAME = 'ringlimit_rules' THEN
        INSERT INTO ringlimit_changes (revision, member, user_id, group_name, service, shadow)
        SELECT now, false, t.user_id, t.group_name, t.service, t.shadow FROM touched t;
    ELSE
        INSERT INTO ringlimit_changes (revision, member, policy, user_id, group_name, address_key, service, shadow)
        SELECT now, false, t.policy, t.user_id, t.group_name, t.address_key, t.service, t.shadow FROM touched t;
    END IF;
    RETURN NULL;
END $$;

-- This is a trigger and not a constraint, so that rows which are there already can still be changed.
CREATE OR REPLACE FUNCTION ringlimit_check_user() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.user_id !~ '^ip:(\d{1,3}(\.\d{1,3}){3}|[0-9a-f:]*::/64)$' THEN
        RAISE check_violation USING MESSAGE = format('user %L is never the name of a caller from the gateway; '
            'give the rule an address in ringlimit_policy_rules instead', NEW.user_id);
    END IF;
    RETURN NEW;
END $$;

DO $$
DECLARE
    one_limit CONSTANT text := '\s*\d+\s*(concurrent\s*|(calls?\s*)?/[^,]+)';
    name text;
    event text[];
BEGIN
    FOREACH name IN ARRAY ARRAY['ringlimit_begin_change', 'ringlimit_log_change'] LOOP
        EXECUTE format('ALTER FUNCTION %I() SET search_path = %I, pg_temp', name, current_schema());
    END LOOP;
    FOREACH name IN ARRAY ARRAY['ringlimit_rules', 'ringlimit_policy_rules'] LOOP
        -- The rows that are there fit the narrower constraint, so they need not be read.
        EXECUTE format('ALTER TABLE %1$I DROP CONSTRAINT IF EXISTS %2$I, ADD CONSTRAINT %2$I CHECK (limits ~* %3$L) NOT VALID',
            name, 'limits_are_unlimited_or_count_slash_window', format('^(\s*unlimited\s*|%1$s(,%1$s)*)$', one_limit));
        EXECUTE format('DROP TRIGGER IF EXISTS check_user ON %1$I;
            CREATE TRIGGER check_user BEFORE INSERT OR UPDATE OF user_id ON %1$I FOR EACH ROW
            WHEN (starts_with(NEW.user_id, ''ip:'')) EXECUTE FUNCTION ringlimit_check_user()', name);
    END LOOP;
    FOREACH name IN ARRAY ARRAY['ringlimit_policies', 'ringlimit_policy_rules'] LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS begin_change ON %1$I;
            CREATE TRIGGER begin_change BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$I
            EXECUTE FUNCTION ringlimit_begin_change()', name);
    END LOOP;
    FOREACH event SLICE 1 IN ARRAY ARRAY[['insert', 'new'], ['update', 'old'], ['update', 'new'], ['delete', 'old']] LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS log_%1$s_%2$s ON ringlimit_policy_rules;
            CREATE TRIGGER log_%1$s_%2$s AFTER %1$s ON ringlimit_policy_rules REFERENCING %2$s TABLE AS touched
            EXECUTE FUNCTION ringlimit_log_change()', event[1], event[2]);
    END LOOP;
END $$;
