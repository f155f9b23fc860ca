-- Compares the catalog with what this build wants, and with the row of `installed`, if any.
-- The manifest says what the migrator has made. It is the default value of a domain, so it is part
-- of the catalog: a dump of the schema holds it, and no change to our rows can make it wrong.
with
function as (:functions_in_schema),
relation as (
  select c.relname::text as name, i.indisvalid as is_valid, indexed.relname::text as table_name
  from pg_class c
  left join pg_index i on i.indexrelid = c.oid
  left join pg_class indexed on indexed.oid = i.indrelid
  where c.relnamespace = (select oid from pg_namespace where nspname = ':schema')
),
input as (
  select :wanted::jsonb as wanted, :installed::jsonb as installed, coalesce(
    (
      select substring(pg_get_expr(typdefaultbin, 0) from '[{].*[}]')::jsonb from pg_type
      where typname = 'installed_manifest'
        and typnamespace = (select oid from pg_namespace where nspname = ':schema')
    ),
    -- Revision 1 wrote no manifest.
    (
      select :wanted::jsonb -> 'firstManifest'
      where :installed::jsonb ? 'replaced_checksums'
        or exists (select from function where signature = 'register_process(int8,int8,jsonb,jsonb)')
    )
  ) as manifest
),
wanted_index as (
  select key as name, value as table_name from input, jsonb_each_text(wanted -> 'indexes')
),
found as (
  select
    input.*,
    array(
      select name from relation where manifest -> 'tables' ? name and name <> 'installed' order by 1
    ) as tables,
    array(
      select jsonb_array_elements_text((manifest -> 'tables') - 'installed')
      except select name from relation order by 1
    ) as lost_tables,
    array(
      select jsonb_object_keys(manifest -> 'functions') except select signature from function
      union all
      (select jsonb_array_elements_text(manifest -> 'views') except select name from relation)
    ) as lost_routines,
    -- Names that we need, and that something of the user's has.
    array(
      select name from relation
      where (wanted -> 'tables') || (wanted -> 'views') ? name
          and ((manifest -> 'tables') || (manifest -> 'views') ? name) is not true
        or wanted -> 'sequences' ? name and manifest is null
        or wanted -> 'indexes' ? name and wanted -> 'indexes' ->> name is distinct from table_name
      order by 1
    ) as taken,
    (manifest -> 'revision')::integer as revision,
    (installed -> 'revision')::integer as row_revision
  from input
),
judged as (
  select
    found.*,
    tables <> '{}' as has_tables,
    -- Of two builds of one revision, the one that was installed later counts as newer.
    tables <> '{}' and revision >= :revision and (
      greatest(revision, row_revision) > :revision
      or manifest -> 'replacedChecksums' ? (wanted ->> 'checksum')
    ) as is_newer
  from found
)
select jsonb_build_object(
  'manifest', manifest,
  'hasTables', has_tables,
  'isNewer', is_newer,
  'revision', revision,
  'refusal', case
    when is_newer and greatest(
      (manifest -> 'oldestSupportedRevision')::integer, (installed -> 'oldest_supported_revision')::integer
    ) > :revision then format(
      'is at revision %s, too new for this version (revision :revision). Upgrade nestjs-pg-queue.',
      greatest(revision, row_revision)
    )
    when has_tables and lost_tables <> '{}' then format(
      'has lost the tables %s. Restore them, or give up all its jobs with "drop table %s cascade" and migrate again.',
      array_to_string(lost_tables, ', '),
      (select string_agg(format('%I.%I', ':schema', name), ', ') from unnest(tables) name)
    )
    when is_newer and lost_routines <> '{}' then format(
      'lacks %s, and a newer version installed it. Upgrade nestjs-pg-queue, and migrate again.',
      lost_routines[1]
    )
    when not is_newer and taken <> '{}' then format(
      'already holds %s, which the queue did not make. Rename them, or give the queue a schema of its own.',
      array_to_string(taken, ', ')
    )
  end,
  'pendingFiles', array(
    select name from jsonb_array_elements_text(wanted -> 'files') name
    where not is_newer and not (has_tables and manifest -> 'files' ? name)
  ),
  'missingIndexes', array(
    select name from wanted_index w
    where not is_newer and not exists (select from relation r where r.name = w.name and r.is_valid)
    order by 1
  ),
  'lostRoutines', lost_routines,
  'hasOtherRoutines', not is_newer and (
    manifest -> 'checksum' is distinct from wanted -> 'checksum'
    or revision <> :revision
    -- Function bodies name their schema, so a renamed schema needs them again.
    or manifest ->> 'schema' <> ':schema'
  ),
  'hasEditedRoutines', not is_newer and exists (
    select from function where manifest -> 'functions' ->> signature <> body_hash
  ),
  'hasStaleRow', installed is null
    or row_revision <= revision and installed -> 'checksum' <> manifest -> 'checksum'
    or row_revision < revision
)
from judged
