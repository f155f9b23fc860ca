-- Public: one row for each queue. A condition on `queue` spares the counting of the others.
create or replace view pgqueue.queue_stats as
select q.queue, stats.*
from pgqueue.queue_names() q (queue)
cross join lateral pgqueue.stats_of(q.queue) stats;
