"""What `vkc.recipes.chat` writes: the tables of schema/chat.fbs, and methods that sample."""
