SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.ringlimit_begin_change() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
CREATE FUNCTION public.ringlimit_log_change() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.ringlimit_changes (
    id bigint NOT NULL,
    revision bigint NOT NULL,
    member boolean NOT NULL,
    user_id text NOT NULL,
    group_name text DEFAULT ''::text NOT NULL,
    service text DEFAULT ''::text NOT NULL,
    shadow boolean DEFAULT false NOT NULL
);
ALTER TABLE public.ringlimit_changes ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.ringlimit_changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.ringlimit_members (
    user_id text NOT NULL,
    group_name text NOT NULL,
    CONSTRAINT ringlimit_members_group_name_check CHECK (((octet_length(group_name) >= 1) AND (octet_length(group_name) <= 512))),
    CONSTRAINT ringlimit_members_user_id_check CHECK (((octet_length(user_id) >= 1) AND (octet_length(user_id) <= 512)))
);
CREATE TABLE public.ringlimit_rules (
    user_id text DEFAULT ''::text NOT NULL,
    group_name text DEFAULT ''::text NOT NULL,
    service text DEFAULT ''::text NOT NULL,
    shadow boolean DEFAULT false NOT NULL,
    limits text NOT NULL,
    CONSTRAINT empty_matches_everything_not_star CHECK (((('*'::text <> user_id) AND ('*'::text <> group_name)) AND ('*'::text <> service))),
    CONSTRAINT limits_are_unlimited_or_count_slash_window CHECK ((limits ~* '^\s*(unlimited\s*|\d+\s*/[^,/]+(,\s*\d+\s*/[^,/]+)*)$'::text)),
    CONSTRAINT ringlimit_rules_group_name_check CHECK ((octet_length(group_name) <= 512)),
    CONSTRAINT ringlimit_rules_service_check CHECK ((octet_length(service) <= 512)),
    CONSTRAINT ringlimit_rules_user_id_check CHECK ((octet_length(user_id) <= 512)),
    CONSTRAINT user_or_group_but_not_both CHECK (((user_id = ''::text) OR (group_name = ''::text)))
);
CREATE TABLE public.ringlimit_state (
    only_row boolean DEFAULT true NOT NULL,
    schema_version integer DEFAULT 0 NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    logged_after bigint DEFAULT 0 NOT NULL,
    CONSTRAINT ringlimit_state_only_row_check CHECK (only_row)
);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (1, 2, false, '', '', 'login', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (2, 2, false, '', '', '', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (3, 2, false, '', '', 'export', true);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (4, 2, false, '', 'premium', '', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (5, 2, false, '', 'premium', 'search', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (6, 2, false, 'it''s "é"; --', '', '', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (7, 2, false, '007', '', 'login', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (8, 4, true, 'no', '', '', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (9, 4, true, 'alice', '', '', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (10, 6, false, '', '', 'gone', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (11, 7, false, '', '', 'gone', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (12, 9, true, 'left', '', '', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (13, 10, true, 'left', '', '', false);
INSERT INTO public.ringlimit_changes OVERRIDING SYSTEM VALUE VALUES (14, 12, false, 'ip:203.0.113.0/24', '', '', false);
INSERT INTO public.ringlimit_members VALUES ('no', 'premium');
INSERT INTO public.ringlimit_members VALUES ('alice', 'premium');
INSERT INTO public.ringlimit_rules VALUES ('', '', 'login', false, '5/1m, 20/1h');
INSERT INTO public.ringlimit_rules VALUES ('', '', '', false, '50/10s');
INSERT INTO public.ringlimit_rules VALUES ('', '', 'export', true, '2/1m');
INSERT INTO public.ringlimit_rules VALUES ('', 'premium', '', false, '500/10s');
INSERT INTO public.ringlimit_rules VALUES ('', 'premium', 'search', false, '1000/10s');
INSERT INTO public.ringlimit_rules VALUES ('it''s "é"; --', '', '', false, 'unlimited');
INSERT INTO public.ringlimit_rules VALUES ('007', '', 'login', false, '0/1s');
INSERT INTO public.ringlimit_rules VALUES ('ip:203.0.113.0/24', '', '', false, '0/1s');
INSERT INTO public.ringlimit_state VALUES (true, 1, 12, 0);
SELECT pg_catalog.setval('public.ringlimit_changes_id_seq', 14, true);
ALTER TABLE ONLY public.ringlimit_changes
    ADD CONSTRAINT ringlimit_changes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ringlimit_members
    ADD CONSTRAINT ringlimit_members_pkey PRIMARY KEY (user_id);
ALTER TABLE ONLY public.ringlimit_rules
    ADD CONSTRAINT ringlimit_rules_pkey PRIMARY KEY (user_id, group_name, service, shadow);
ALTER TABLE ONLY public.ringlimit_state
    ADD CONSTRAINT ringlimit_state_pkey PRIMARY KEY (only_row);
CREATE INDEX ringlimit_changes_revision_idx ON public.ringlimit_changes USING btree (revision);
CREATE TRIGGER begin_change BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.ringlimit_members FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_begin_change();
CREATE TRIGGER begin_change BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.ringlimit_rules FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_begin_change();
CREATE TRIGGER log_delete_old AFTER DELETE ON public.ringlimit_members REFERENCING OLD TABLE AS touched FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_log_change();
CREATE TRIGGER log_delete_old AFTER DELETE ON public.ringlimit_rules REFERENCING OLD TABLE AS touched FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_log_change();
CREATE TRIGGER log_insert_new AFTER INSERT ON public.ringlimit_members REFERENCING NEW TABLE AS touched FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_log_change();
CREATE TRIGGER log_insert_new AFTER INSERT ON public.ringlimit_rules REFERENCING NEW TABLE AS touched FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_log_change();
CREATE TRIGGER log_update_new AFTER UPDATE ON public.ringlimit_members REFERENCING NEW TABLE AS touched FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_log_change();
CREATE TRIGGER log_update_new AFTER UPDATE ON public.ringlimit_rules REFERENCING NEW TABLE AS touched FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_log_change();
CREATE TRIGGER log_update_old AFTER UPDATE ON public.ringlimit_members REFERENCING OLD TABLE AS touched FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_log_change();
CREATE TRIGGER log_update_old AFTER UPDATE ON public.ringlimit_rules REFERENCING OLD TABLE AS touched FOR EACH STATEMENT EXECUTE FUNCTION public.ringlimit_log_change();
REVOKE ALL ON FUNCTION public.ringlimit_begin_change() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.ringlimit_log_change() FROM PUBLIC;
