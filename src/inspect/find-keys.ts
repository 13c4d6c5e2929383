export * from './topic/search.js';
