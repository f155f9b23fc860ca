-- Erasing by tag finds results that have outlasted their jobs.
create index child_outcome_tags on pgqueue.child_outcome using gin (tags) where tags is not null;
create index flow_node_tags on pgqueue.flow_node using gin (tags) where tags is not null;

create index child_count_news on pgqueue.child_count (parent_id) where has_news;
