-- This row repeats the manifest for running processes, and for those of revision 1, which read
-- nothing else as they boot.
if (v_state ->> 'hasStaleRow')::boolean or v_manifest <> v_state -> 'manifest' then
  if to_regclass('pgqueue.installed') is null then
    create table pgqueue.installed (
      migrations integer not null,
      revision integer not null,
      oldest_supported_revision integer not null,
      checksum text not null,
      replaced_checksums text[] not null
    );
  end if;
  -- Without this, a database that publishes all its tables refuses the delete.
  if (select relreplident <> 'f' from pg_class where oid = to_regclass('pgqueue.installed')) then
    alter table pgqueue.installed replica identity full;
  end if;
  delete from pgqueue.installed;
  insert into pgqueue.installed values (
    (select max(left(name, 3))::integer from jsonb_array_elements_text(v_manifest -> 'files') name),
    (v_manifest -> 'revision')::integer,
    (v_manifest -> 'oldestSupportedRevision')::integer,
    v_manifest ->> 'checksum',
    array(select jsonb_array_elements_text(v_manifest -> 'replacedChecksums'))
  );
end if;
