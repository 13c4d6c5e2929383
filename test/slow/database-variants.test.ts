import { loanCases } from '../db/loan-cases.js';
import { portCases } from '../db/port-cases.js';
import { onEachVariant } from '../support/databases.js';

onEachVariant('the database port', portCases);
onEachVariant('a lent connection', loanCases);
