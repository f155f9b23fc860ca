alter table pgqueue.ended_job add column has_side_rows boolean;
