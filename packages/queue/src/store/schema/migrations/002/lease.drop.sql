drop index pgqueue.declaration_identity;
