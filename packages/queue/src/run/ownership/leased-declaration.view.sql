-- live_declaration without the processes whose lease is over, for showing to users. The engine
-- must not act on this: after an outage every lease is over until its process has renewed it.
create or replace view pgqueue.leased_declaration as
select distinct on (kind, name) kind, name, definition
from pgqueue.declaration
where id in (select unnest(declaration_ids) from pgqueue.process p where pgqueue.holds_lease(p))
order by kind, name, id desc;
