import { sqlFunction } from '../calls/sql-function.js';

export const findByKey = sqlFunction('find_by_key').typed<string | null>();
