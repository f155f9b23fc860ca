alter table pgqueue.flow_node add column tags text[];

-- A copy of the inputs of a flow's job that may have to be undone, which outlasts the flow.
create table pgqueue.kept_input (
  job_id bigint primary key,
  inputs json not null
);
