-- Format 2 kept a freed key in dedupe_key, behind 'c' and digits. Only running and compensating jobs have one.
update pgqueue.job set former_key = ltrim(dedupe_key, 'cr0123456789'), dedupe_key = null
where dedupe_key >= 'c' and dedupe_key < 'd';

-- It kept followers behind the gate 'flow'. Each has a predecessor, which has just got its former_key.
update pgqueue.job set gate = 'key'
where id = any (array(select follower_id from pgqueue.job where former_key is not null))
  and gate is not distinct from 'flow';

-- It kept resumes and cancels among the hints for lines.
insert into pgqueue.job_hint (queue, job_id, move)
select queue, unnest(resume_ids), 'resume' from pgqueue.order_hint
union all
select queue, unnest(cancel_ids), 'cancel' from pgqueue.order_hint;
alter table pgqueue.order_hint drop column resume_ids, drop column cancel_ids;
