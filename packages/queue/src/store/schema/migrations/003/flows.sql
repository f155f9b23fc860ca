alter table pgqueue.flow add constraint flow_count check (unfinished >= 0) not valid;
alter table pgqueue.flow_node
  add constraint flow_node_state check (waiting_for >= 0 and outcome = any ('{completed,cancelled}')) not valid;
