import { onEachDatabase } from '../support/databases.js';
import { loanCases } from './loan-cases.js';
import { portCases } from './port-cases.js';

onEachDatabase('the database port', portCases);
onEachDatabase('a lent connection', loanCases);
