-- For each thing that a live process declares, the newest definition.
create or replace view pgqueue.live_declaration as
select distinct on (kind, name) kind, name, definition
from pgqueue.declaration
where id in (select unnest(declaration_ids) from pgqueue.process where not lost)
order by kind, name, id desc;
