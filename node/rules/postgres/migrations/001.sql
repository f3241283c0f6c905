-- An empty user_id, group_name or service matches everything.
CREATE TABLE ringlimit_rules (
    user_id    text    NOT NULL DEFAULT '' CHECK (octet_length(user_id) <= 512),
    group_name text    NOT NULL DEFAULT '' CHECK (octet_length(group_name) <= 512),
    service    text    NOT NULL DEFAULT '' CHECK (octet_length(service) <= 512),
    shadow     boolean NOT NULL DEFAULT false,
    limits     text    NOT NULL,
    PRIMARY KEY (user_id, group_name, service, shadow),
    CONSTRAINT user_or_group_but_not_both CHECK (user_id = '' OR group_name = ''),
    CONSTRAINT empty_matches_everything_not_star CHECK ('*' NOT IN (user_id, group_name, service)),
    CONSTRAINT limits_are_unlimited_or_count_slash_window
        CHECK (limits ~* '^\s*(unlimited\s*|\d+\s*/[^,/]+(,\s*\d+\s*/[^,/]+)*)$')
);

CREATE TABLE ringlimit_members (
    user_id    text PRIMARY KEY CHECK (octet_length(user_id) BETWEEN 1 AND 512),
    group_name text NOT NULL CHECK (octet_length(group_name) BETWEEN 1 AND 512)
);

-- The keys that each recent revision touched, so that a node reads only those.
CREATE TABLE ringlimit_changes (
    id         bigint  GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    revision   bigint  NOT NULL,
    member     boolean NOT NULL,
    user_id    text    NOT NULL,
    group_name text    NOT NULL DEFAULT '',
    service    text    NOT NULL DEFAULT '',
    shadow     boolean NOT NULL DEFAULT false
);
CREATE INDEX ON ringlimit_changes (revision);

-- One row. ringlimit_changes is complete for the revisions after logged_after.
CREATE TABLE ringlimit_state (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    schema_version integer NOT NULL DEFAULT 0,
    revision       bigint  NOT NULL DEFAULT 0,
    logged_after   bigint  NOT NULL DEFAULT 0
);
INSERT INTO ringlimit_state DEFAULT VALUES;

-- Functions outlive DROP TABLE, hence OR REPLACE.
-- The row's lock is held until commit, so revisions become visible in order.
CREATE OR REPLACE FUNCTION ringlimit_begin_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    forgotten bigint;
BEGIN
    UPDATE ringlimit_state SET
        revision = revision + 1,
        logged_after = CASE WHEN TG_OP = 'TRUNCATE' THEN revision + 1 ELSE greatest(logged_after, revision - 10000) END
    RETURNING logged_after INTO forgotten;
    DELETE FROM ringlimit_changes WHERE revision <= forgotten;
    RETURN NULL;
END $$;

-- A statement that touches many rows is not logged: nodes read everything instead.
CREATE OR REPLACE FUNCTION ringlimit_log_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF EXISTS (SELECT FROM touched OFFSET 10000) THEN
        UPDATE ringlimit_state SET logged_after = revision;
        DELETE FROM ringlimit_changes;
    ELSIF TG_TABLE_NAME = 'ringlimit_members' THEN
        INSERT INTO ringlimit_changes (revision, member, user_id)
        SELECT (SELECT revision FROM ringlimit_state), true, t.user_id FROM touched t;
    ELSE
        INSERT INTO ringlimit_changes (revision, member, user_id, group_name, service, shadow)
        SELECT (SELECT revision FROM ringlimit_state), false, t.user_id, t.group_name, t.service, t.shadow FROM touched t;
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    name text;
    event text[];
BEGIN
    -- The functions run as their owner, so an editor needs rights on the two tables only.
    FOREACH name IN ARRAY ARRAY['ringlimit_begin_change', 'ringlimit_log_change'] LOOP
        EXECUTE format('ALTER FUNCTION %I() SET search_path = %I, pg_temp', name, current_schema());
        EXECUTE format('REVOKE ALL ON FUNCTION %I() FROM PUBLIC', name);
    END LOOP;
    FOREACH name IN ARRAY ARRAY['ringlimit_rules', 'ringlimit_members'] LOOP
        EXECUTE format('CREATE TRIGGER begin_change BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %I
            EXECUTE FUNCTION ringlimit_begin_change()', name);
        FOREACH event SLICE 1 IN ARRAY ARRAY[['insert', 'new'], ['update', 'old'], ['update', 'new'], ['delete', 'old']] LOOP
            EXECUTE format('CREATE TRIGGER log_%2$s_%3$s AFTER %2$s ON %1$I REFERENCING %3$s TABLE AS touched
                EXECUTE FUNCTION ringlimit_log_change()', name, event[1], event[2]);
        END LOOP;
    END LOOP;
END $$;
