-- The maintaining process, if there is one and it has not fallen silent.
create or replace view pgqueue.live_maintainer as
select m.process_id, m.owns_tables
from pgqueue.maintainer m
join pgqueue.process p on p.id = m.process_id
where pgqueue.is_renewing(p);
