if v_state -> 'pendingFiles' ? ':name' then
execute $migration$
:sql$migration$;
v_manifest := jsonb_insert(v_manifest, '{files,-1}', '":name"', true);
end if;
