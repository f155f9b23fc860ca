-- In place of declaration_identity, whose hash a server in FIPS mode refuses. Writers hold a lock,
-- so it need not be unique.
create index declaration_name on pgqueue.declaration (kind, name);
