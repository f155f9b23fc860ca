drop index if exists pgqueue.job_cancelling;
