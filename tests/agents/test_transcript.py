from bot.agents.transcript import ConversationStarted, Transcript


def test_transcript_omits_blank_initial_messages():
    [message] = Transcript.from_events(
        [ConversationStarted("model", "", [], ["", "Do it", " \n"])]
    ).messages
    assert message["content"] == [{"type": "text", "text": "Do it"}]
