-- One index finds both kinds of job that must stop, since each index of this table slows every enqueue.
create index job_stopping on pgqueue.job (cancelling, deadline) where cancelling or deadline is not null;
