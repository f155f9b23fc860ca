-- In a database that publishes all its tables, Postgres refuses to update or delete the rows of a
-- table that has neither a primary key nor this.
alter table pgqueue.maintainer replica identity full;
