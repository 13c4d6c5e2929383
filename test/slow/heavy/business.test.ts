import { businessCases } from '../../e2e/business-cases.js';
import { onEachDatabase } from '../../support/databases.js';

onEachDatabase('business work', businessCases);
